package job

import (
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// names lists an agent's records in a table that is keyed by agent and name.
func names[T any](tx *store.Tx, table store.Table[T], agent string) (list []string) {
	prefix := store.Name(agent)
	for _, key := range table.Keys(tx, store.Range{Prefix: prefix}) {
		list = append(list, key[len(prefix):].FirstName())
	}
	return list
}

// Find returns a schedule or a trigger from its table, or says what could have been meant.
func Find[T any](tx *store.Tx, table store.Table[T], kind, agent, name string) (*T, error) {
	found, err := table.Get(tx, store.Name(agent).Name(strings.ToLower(strings.TrimSpace(name))))
	if err == nil && found == nil {
		return nil, fault.NotFound.New("%s has no %s called %.60q; %s", agent, kind, name, show.Hint(name, names(tx, table, agent)))
	}
	return found, err
}

// Edit calls fn, in a commit, with what Find returns.
func Edit[T any](db *store.DB, table store.Table[T], kind, agent, name string, fn func(*store.Tx, *T) error) error {
	return db.Update(func(tx *store.Tx) error {
		found, err := Find(tx, table, kind, agent, name)
		if err != nil {
			return err
		}
		return fn(tx, found)
	})
}

// Complete completes a command whose first word is "add" or one of verbs, which take a name.
func Complete[T any](db *store.DB, table store.Table[T], verbs ...string) func(command.Call) []*squadv1.Completion {
	return func(c command.Call) []*squadv1.Completion {
		if len(c.Args) == 0 {
			return command.Words(append([]string{"add"}, verbs...)...)
		}
		if len(c.Args) > 1 || c.Arg(0) == "add" {
			return nil
		}
		list, _ := db.Read(func(tx *store.Tx) ([]string, error) { return names(tx, table, c.Agent), nil })
		return command.Words(list...)
	}
}
