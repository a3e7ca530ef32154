package mcp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/settings"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// shelve puts servers on the shelf, all or none, and gives them to an agent if one is named.
// Credentials in them are kept out of the settings, and the notes say what became of each.
func (s *shelf) shelve(servers map[string]*squadv1.McpServerSettings, agent string, replace bool) (notes []string, _ error) {
	lifted := map[string]string{}
	err := s.Settings.Update(func(next *squadv1.Settings) error {
		for _, name := range slices.Sorted(maps.Keys(servers)) {
			def, found := withoutSecrets(servers[name])
			if len(found) > 0 {
				notes = append(notes, fmt.Sprintf("%s: %s was not kept: %s.", name, strings.Join(found, " and "), keyedGrant))
			}
			own := liftHeaders(name, def)
			maps.Copy(lifted, own)
			for _, key := range secretsOf(def) {
				if _, stored := own[key]; stored {
					notes = append(notes, fmt.Sprintf("%s: a header's value is now the secret %s.", name, key))
				}
			}
			old := next.Mcp[name]
			if old != nil && !replace && !proto.Equal(old, def) {
				return fault.Exists.New("another server called %[1]s is on the shelf; pick another name, or remove that one with /mcp forget %[1]s", name)
			}
			if old == nil {
				// A server that was removed with `squad config` leaves its login, which a new one of that name
				// must not inherit.
				if err := s.tokens.forget(name); err != nil {
					return err
				}
			}
			if target(old) != target(def) {
				clearLevels(next, name)
			}
			settings.Put(&next.Mcp, name, def)
			if agent != "" {
				give(next, agent, name)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for name, value := range lifted {
		err = errors.Join(err, s.Secrets.Set(name, []byte(value)))
	}
	return notes, err
}

// importFile is shelve for a file of servers, whose names it returns.
func (s *shelf) importFile(file []byte, agent string, replace bool) (names, notes []string, _ error) {
	servers, notes, err := readFile(file)
	if err != nil {
		return nil, nil, err
	}
	more, err := s.shelve(servers, agent, replace)
	return slices.Sorted(maps.Keys(servers)), append(notes, more...), err
}

func give(next *squadv1.Settings, agent, server string) {
	if own := settings.Overrides(next, agent); !slices.Contains(own.Mcp, server) {
		own.Mcp = append(own.Mcp, server)
	}
}

func takeBack(own *squadv1.AgentSettings, server string) {
	own.Mcp = slices.DeleteFunc(own.Mcp, func(name string) bool { return name == server })
}

func clearLevels(next *squadv1.Settings, server string) {
	its := func(tool, _ string) bool { return strings.HasPrefix(tool, toolPrefix(server)) }
	maps.DeleteFunc(next.GetTools(), its)
	for _, own := range next.GetAgents() {
		maps.DeleteFunc(own.GetTools(), its)
	}
}

// take gives an agent a server from the shelf, and checks it.
func (s *shelf) take(ctx context.Context, agent, server string) (*squadv1.McpServer, error) {
	err := s.Settings.Update(func(next *squadv1.Settings) error {
		server, _, err := find(next, server)
		give(next, agent, server)
		return err
	})
	if err != nil {
		return nil, err
	}
	return s.inspect(ctx, agent, server)
}

func (s *shelf) drop(agent, server string) error {
	return s.Settings.UpdateWith(func(next *squadv1.Settings) (err error) {
		if server, _, err = find(next, server); err != nil {
			return err
		}
		if !s.has(agent, server) {
			return fault.Precondition.New("%s does not hold %s", agent, server)
		}
		takeBack(next.GetAgents()[agent], server)
		return nil
	}, func(tx *store.Tx) error { return listings.Delete(tx, assignment{agent, server}.key()) })
}

func (s *shelf) forget(server string) error {
	var def *squadv1.McpServerSettings
	err := s.Settings.UpdateWith(func(next *squadv1.Settings) (err error) {
		if server, def, err = find(next, server); err != nil {
			return err
		}
		delete(next.Mcp, server)
		clearLevels(next, server)
		for _, own := range next.GetAgents() {
			takeBack(own, server)
		}
		return nil
	}, func(tx *store.Tx) error { return unlist(tx, server) })
	if err != nil {
		return err
	}
	for header := range def.GetHeaders() {
		err = errors.Join(err, s.Secrets.Forget(ownSecret(server, header)))
	}
	return errors.Join(err, s.tokens.forget(server))
}

func (s *shelf) logout(server string) error {
	server, _, err := find(s.Settings.Current(), server)
	if err != nil {
		return err
	}
	if !s.tokens.has(server) {
		return fault.Precondition.New("nobody is logged in to %s", server)
	}
	err = errors.Join(s.tokens.forget(server), s.DB.Update(func(tx *store.Tx) error { return unlist(tx, server) }))
	s.disconnect(func(conn *connection) bool { return conn.server == server })
	return err
}

// unlist deletes every agent's stored listing of a server.
func unlist(tx *store.Tx, server string) error {
	return listings.DeleteKeys(tx, slices.DeleteFunc(listings.Keys(tx, store.Range{}), func(key store.Key) bool {
		return !slices.Equal(key, assignment{key.FirstName(), server}.key())
	}))
}
