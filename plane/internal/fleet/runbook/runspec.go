package runbook

import (
	"fmt"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/fleet/runspec"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// readRunspec reads a runspec_runbooks.toml.
func readRunspec(file []byte) (*squadv1.Settings, error) {
	// A file that is not TOML is for the reader of settings to explain.
	doc, _ := runspec.ReadTOML(file)
	if !doc.Get("runbook").IsArray() {
		return nil, nil
	}
	if len(doc) > 1 {
		return nil, fault.Invalid.New("the file has [[runbook]] entries and other things too; apply them as two files")
	}
	books := map[string]*squadv1.RunbookSettings{}
	for i, entry := range doc.Get("runbook").Array() {
		t := runspec.TableOf(entry)
		id, book := strings.TrimSpace(t.Get("id").String()), &squadv1.RunbookSettings{}
		if id == "" || books[id] != nil {
			return nil, fault.Invalid.New("runbook %d of the file has no id, or the same one as another", i+1)
		}
		if err := edit(book, t); err != nil {
			return nil, fault.Invalid.New("runbook %.80s: %w", id, err)
		}
		books[id] = book
	}
	return &squadv1.Settings{Runbooks: books}, nil
}

// edit changes what an entry in runspec's grammar mentions, and keeps the rest.
func edit(book *squadv1.RunbookSettings, t runspec.Table) error {
	for key, field := range map[string]**string{"title": &book.Title, "symptom": &book.Symptom, "steps": &book.Steps} {
		if v := t.Get(key); v.Exists() {
			*field = new(strings.TrimSpace(strings.Join(runspec.Texts(v), "\n")))
		}
	}
	if tags := t.Get("tags"); tags.Exists() {
		book.Tags = runspec.Texts(tags)
	}
	if !t.Get("args").Exists() {
		return nil
	}
	if !t.Get("args").IsObject() {
		return fmt.Errorf("args must be a table, and is %.80s", t.Get("args").Raw)
	}
	args, err := runspec.ReadArgs(runspec.TableOf(t.Get("args")))
	book.Args = map[string]*squadv1.RunbookArgument{}
	for _, a := range args {
		def := &squadv1.RunbookArgument{
			Type: new(a.Type), Description: set(a.Description), Default: set(strings.Join(a.Default, ", ")), Required: new(a.Demanded()),
			Options: a.Options, Range: a.Range, Pattern: set(a.Pattern), MinLength: set(a.MinLength), MaxLength: set(a.MaxLength), Multiple: set(a.List() || len(a.Default) > 1),
		}
		if a.Type != runspec.Password && !slices.Contains(types, a.Type) {
			def.Type = new(runspec.Str) // a custom type takes text
		}
		book.Args[a.Name] = def
	}
	return err
}

// set returns nil for a zero value, which keeps it out of an export.
func set[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}
