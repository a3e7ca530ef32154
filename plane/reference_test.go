package plane

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/sandbox/docker"
)

var update = flag.Bool("update", false, "rewrite the references in docs/")

const (
	scout     = "scout"
	generated = "<!-- Written by `make generate` from the plane's own table. -->\n"
)

// wired returns a whole plane that is not started, with one agent.
func wired(t *testing.T) *Plane {
	t.Helper()
	dir := t.TempDir()
	db, err := store.Open(dir)
	planetest.Must(t, err)
	p, err := Open(db, dir, nil)
	planetest.Must(t, err)
	t.Cleanup(func() {
		p.Close()
		planetest.Must(t, db.Close())
	})
	planetest.Must(t, p.InstallAll(docker.New(db.PlaneID(), dir), func() {}))
	_, err = p.Agents.Create(scout, nil)
	planetest.Must(t, err)
	return p
}

func TestReference(t *testing.T) {
	w := wired(t)
	checkReference(t, "commands.md", commandReference(w.Commands.Rows()))
	checkReference(t, "tools.md", toolReference(w.Gate.Known()))
}

func checkReference(t *testing.T, name, want string) {
	t.Helper()
	path := filepath.Join(planetest.Root(), "docs", name)
	if *update {
		planetest.Must(t, os.WriteFile(path, []byte(want), 0o644))
	}
	if got, _ := os.ReadFile(path); string(got) != want {
		t.Errorf("docs/%s is out of date; run make generate", name)
	}
}

func cell(s string) string { return strings.NewReplacer("|", `\|`, "\n", " ").Replace(s) }

func commandReference(rows []command.Command) string {
	var doc strings.Builder
	doc.WriteString(generated + `
# Slash commands

A line that starts with a slash goes to the plane, not to the model: type it in the console or in
` + "`squad chat`, or run `squad do [NAME] /COMMAND`" + `. The line and its answer are logged in the
conversation, with secrets masked.

An agent can ask for a command with ` + "`console_command`" + `, and the answer goes to you. It gets only
what the last column allows. Anything else is refused, and you are shown the line to type if you agree,
unless the line can hold a secret.

| Command | What it does | An agent may ask for |
|---|---|---|
`)
	for _, c := range rows {
		fmt.Fprintf(&doc, "| `%s` | %s | %s |\n", cell(c.Synopsis()), cell(c.Summary), cell(c.Ask.May))
	}
	return doc.String()
}

func toolReference(tools []*tool.Tool) string {
	var doc strings.Builder
	doc.WriteString(generated + `
# Tools

These are the built-in tools, described as the model reads them. An agent has those of the features
that it uses; ` + "`/tools`" + ` lists them with their present [levels](approvals.md). The third column
is what a tool reads that an [outside thread](audience.md) may not see without a card. Optional arguments end in ` + "`?`" + `.

| Tool | Level | Private | What it does |
|---|---|---|---|
`)
	for _, t := range tools {
		var schema jsonschema.Schema
		if err := json.Unmarshal(t.Schema, &schema); err != nil {
			panic(err)
		}
		arguments := slices.Clone(schema.Required)
		for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
			if !slices.Contains(schema.Required, name) {
				arguments = append(arguments, name+"?")
			}
		}
		level := t.Level.String()
		if t.Effects.Configures {
			level += ", console turns only"
		}
		if t.AlwaysAsks != "" {
			level += "; a card for " + t.AlwaysAsks
		}
		about, _, _ := strings.Cut(t.Description, "\n")
		fmt.Fprintf(&doc, "| `%s(%s)` | %s | %s | %s |\n", t.Name, strings.Join(arguments, ", "), level, t.Effects.Touches(), cell(about))
	}
	return doc.String()
}
