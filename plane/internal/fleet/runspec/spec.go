// Package runspec reads the runspec format: what a host's runnables are, what a call of one needs,
// and the words that run it. It opens no connection and keeps nothing.
package runspec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/proto/show"
)

// Runnable is one program of one install on one host.
type Runnable struct {
	Command
	// Bin is the folder that it is in, beside runspec itself.
	Bin string `json:"bin"`
	// Inherits is false under Node, whose subcommands take no arguments from above.
	Inherits bool `json:"inherits,omitempty"`
	// Hidden keeps it from agents.
	Hidden bool `json:"hidden,omitempty"`
	// Python says that Bin has an interpreter.
	Python bool `json:"python,omitempty"`
}

// Command is a runnable or one of its subcommands, with inference applied.
type Command struct {
	Name        string       `json:"name"`
	Description string       `json:"description,omitempty"`
	Level       policy.Level `json:"level"`
	// Reason is why it has its level.
	Reason string `json:"reason,omitempty"`
	// JSON says that it declares its output to be that.
	JSON bool `json:"json,omitempty"`
	// Become is how it gets to run as another account.
	Become Become `json:"become,omitzero"`
	// NeedsCommand forbids stopping here.
	NeedsCommand bool      `json:"needs_command,omitempty"`
	Args         Args      `json:"args,omitempty"`
	Groups       []Group   `json:"groups,omitempty"`
	Commands     []Command `json:"commands,omitempty"`
}

// The types of argument that mean something here. Any other takes text.
const (
	Str      = "str"
	Int      = "int"
	Float    = "float"
	Bool     = "bool"
	Flag     = "flag"
	Choice   = "choice"
	Password = "password"
	Rest     = "rest"
)

// Arg is an argument. Its values are kept as text, as on a command line.
type Arg struct {
	Name        string   `json:"name"`
	Type        string   `json:"type"`
	Description string   `json:"description,omitempty"`
	Default     []string `json:"default,omitempty"`
	Required    bool     `json:"required,omitempty"`
	// OnHost says that the host may have a value of its own, so none is demanded.
	OnHost  bool     `json:"on_host,omitempty"`
	Options []string `json:"options,omitempty"`
	// Range is empty, or the least and the most.
	Range     []float64 `json:"range,omitempty"`
	Pattern   string    `json:"pattern,omitempty"`
	MinLength int64     `json:"min_length,omitempty"`
	MaxLength int64     `json:"max_length,omitempty"`
	Multiple  bool      `json:"multiple,omitempty"`
	Delimiter string    `json:"delimiter,omitempty"`
	// Position counts from 1. Without one, it is an option.
	Position int64 `json:"position,omitempty"`
	// Level is the least that a call which supplies it has.
	Level      policy.Level `json:"level,omitempty"`
	Deprecated string       `json:"deprecated,omitempty"`
}

// List says whether it takes several values.
func (a Arg) List() bool { return a.Multiple || a.Type == Rest }

// Args is a list of arguments, in file order.
type Args []Arg

// Group is a rule about which arguments go together.
type Group struct {
	Name       string   `json:"name"`
	Args       []string `json:"args,omitempty"`
	AtMostOne  bool     `json:"at_most_one,omitempty"`
	AtLeastOne bool     `json:"at_least_one,omitempty"`
	AllOrNone  bool     `json:"all_or_none,omitempty"`
	// If is an argument that needs all of Requires beside it.
	If       string   `json:"if,omitempty"`
	Requires []string `json:"requires,omitempty"`
}

// At returns the command at a path such as "europe find-nodes", with what it inherits. Its name
// is that path.
func (r *Runnable) At(path string) (Command, error) {
	at, words := r.Command, strings.Fields(path)
	for _, word := range words {
		i := slices.IndexFunc(at.Commands, func(c Command) bool { return c.Name == word })
		if i < 0 {
			return at, fmt.Errorf("%s has no command %.80q; %s", r.Name, path, r.hint(path))
		}
		at = r.descend(at, at.Commands[i])
	}
	if at.Name = strings.Join(words, " "); at.NeedsCommand {
		return at, fmt.Errorf("%s needs a command; %s", strings.TrimSpace(r.Name+" "+at.Name), r.hint(""))
	}
	return at, nil
}

func (r *Runnable) descend(parent, child Command) Command {
	if r.Inherits {
		child.Args = overlay(parent.Args, child.Args, func(a Arg) string { return a.Name })
		child.Groups = overlay(parent.Groups, child.Groups, func(g Group) string { return g.Name })
	}
	return child
}

// overlay returns below followed by above, which wins where a name is in both.
func overlay[T any](below, above []T, name func(T) string) []T {
	taken := map[string]bool{}
	for _, item := range above {
		taken[name(item)] = true
	}
	return append(slices.DeleteFunc(slices.Clone(below), func(item T) bool { return taken[name(item)] }), above...)
}

func (r *Runnable) hint(typed string) string {
	var paths []string
	for _, c := range r.Callable() {
		if c.Name != "" {
			paths = append(paths, c.Name)
		}
	}
	if len(paths) == 0 {
		return "it has none"
	}
	return show.Hint(typed, paths)
}

// Callable returns every command at which a call may stop, as At gives them.
func (r *Runnable) Callable() (all []Command) {
	var walk func(at Command, path string)
	walk = func(at Command, path string) {
		if at.Name = path; !at.NeedsCommand {
			all = append(all, at)
		}
		for _, child := range at.Commands {
			walk(r.descend(at, child), strings.TrimSpace(path+" "+child.Name))
		}
	}
	walk(r.Command, "")
	return all
}

// level reads an autonomy. A word from some later release may mean anything, so it is manual.
func level(word string, unset policy.Level) policy.Level {
	l, _ := policy.ParseLevel(cmp.Or(word, unset.String()))
	return min(l, policy.Manual)
}
