// Package runbook keeps procedures that an agent follows: prose with typed arguments, stored in the
// settings. Following one grants nothing; each call that comes of it passes the gate.
package runbook

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/automation/job"
	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/fleet/runspec"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	maxSteps    = 32 << 10
	maxArgs     = 50
	maxRendered = 128 << 10
)

var (
	validID = text.Pattern(`^[\pL\pN][\pL\pN_.-]*$`, 80)
	types   = []string{runspec.Str, runspec.Int, runspec.Float, runspec.Bool, runspec.Flag, "path", runspec.Choice}
)

// Turns is the loop, as /runbook run needs it.
type Turns interface {
	Send(inbox.Event) (*squadv1.Receipt, error)
}

// Deps are the parts of the plane that runbooks use.
type Deps struct {
	Settings *settings.Store
	Jobs     *job.Runner
	Turns    Turns
}

// runbooks is the plane's collection, which every agent shares.
type runbooks struct {
	squadv1.UnimplementedRunbookServiceServer
	Deps
}

// New returns the runbooks, and lets jobs follow one.
func New(deps Deps) feature.Feature {
	rs := &runbooks{Deps: deps}
	rs.Settings.Check(checkAll)
	rs.Settings.Accept(readRunspec)
	rs.Jobs.Handle("runbook", job.Action{
		Check: func(_ string, j *squadv1.Job) error {
			if len(text.Placeholders(j.GetRunbook().GetArguments())) > 0 {
				return fault.Invalid.New("a runbook instructs the agent, so no item's field may fill its args; the agent gets the item beside it, as data")
			}
			_, err := rs.renderCall(j.GetRunbook())
			return err
		},
		Describe: func(j *squadv1.Job) string {
			values, _ := runspec.ReadValues(j.GetRunbook().GetArguments())
			return strings.TrimSpace(fmt.Sprintf("runbook %s %s", j.GetRunbook().GetId(), values))
		},
		Start: func(tx *store.Tx, f *squadv1.Firing) (uint64, error) {
			prompt, err := rs.renderCall(f.GetJob().GetRunbook())
			if err != nil {
				return 0, fmt.Errorf("%w: %w", job.ErrCannotRun, err)
			}
			return rs.Jobs.Prompt(tx, f, prompt)
		},
	})
	return feature.Feature{
		Tools: rs.tools(), Commands: []command.Command{rs.command()}, Sections: []feature.Section{{Reveals: policy.Jobs, Text: rs.section}},
		Service: func(g *grpc.Server) { squadv1.RegisterRunbookServiceServer(g, rs) },
	}
}

func ids(s *squadv1.Settings) []string { return slices.Sorted(maps.Keys(s.GetRunbooks())) }

// find returns a runbook and its id as it is stored, whatever the case that it was typed in.
func find(s *squadv1.Settings, typed string) (string, *squadv1.RunbookSettings, error) {
	typed = strings.TrimSpace(typed)
	for id, book := range s.GetRunbooks() {
		if strings.EqualFold(id, typed) {
			return id, book, nil
		}
	}
	if len(s.GetRunbooks()) == 0 {
		return typed, nil, fault.NotFound.New("there is no runbook called %.80q, nor any other", typed)
	}
	return typed, nil, fault.NotFound.New("there is no runbook called %.80q; %s", typed, show.Hint(typed, ids(s)))
}

func checkAll(next *squadv1.Settings) error {
	spelled := map[string]string{}
	for _, id := range ids(next) {
		if other, twice := spelled[strings.ToLower(id)]; twice {
			return fmt.Errorf("runbooks: %s and %s differ only in case; keep one", other, id)
		}
		spelled[strings.ToLower(id)] = id
		if err := check(id, next.GetRunbooks()[id]); err != nil {
			return fmt.Errorf("runbooks.%.80s: %w", id, err)
		}
	}
	return nil
}

func check(id string, book *squadv1.RunbookSettings) error {
	switch {
	case !validID(id):
		return errors.New("an id has up to 80 letters, digits, dots, hyphens and underscores, like cert-sweep")
	case strings.TrimSpace(book.GetSteps()) == "":
		return errors.New("it has no steps")
	case len(book.GetSteps()) > maxSteps:
		return fmt.Errorf("its steps have %d bytes, and can have 32 KiB", len(book.GetSteps()))
	case len(book.GetArgs()) > maxArgs:
		return fmt.Errorf("it has %d arguments, and can have %d", len(book.GetArgs()), maxArgs)
	}
	for _, a := range arguments(book) {
		if err := checkArg(a); err != nil {
			return fmt.Errorf("argument %.80q: %w", a.Name, err)
		}
	}
	return nil
}

func checkArg(a runspec.Arg) error {
	switch {
	case a.Type == runspec.Password:
		return errors.New("the model reads a runbook's values, so none can be a password")
	case !slices.Contains(types, a.Type):
		return fmt.Errorf("%.40q is not a type; %s", a.Type, show.Hint(a.Type, types))
	case len(a.Range) != 0 && (len(a.Range) != 2 || a.Range[0] > a.Range[1]):
		return errors.New("a range is the least and the most, like [1, 90]")
	case a.Pattern != "" && !runspec.ValidPattern(a.Pattern):
		return errors.New("its pattern is not a regular expression")
	}
	for _, value := range a.Default {
		if _, err := a.Check(value); err != nil {
			return fmt.Errorf("its default: %w", err)
		}
	}
	return a.Problem()
}

func arguments(book *squadv1.RunbookSettings) (args runspec.Args) {
	for _, name := range slices.Sorted(maps.Keys(book.GetArgs())) {
		def := book.GetArgs()[name]
		a := runspec.Arg{
			Name: name, Type: cmp.Or(strings.ToLower(def.GetType()), runspec.Str), Description: def.GetDescription(), Options: def.GetOptions(),
			Range: def.GetRange(), Pattern: def.GetPattern(), MinLength: def.GetMinLength(), MaxLength: def.GetMaxLength(), Multiple: def.GetMultiple(),
		}
		if def.Type == nil && len(a.Options) > 0 {
			a.Type = runspec.Choice
		}
		a.Required = def.GetRequired() || def.Required == nil && def.Default == nil && a.Type != runspec.Flag
		if usual := def.GetDefault(); usual != "" {
			a.Default = split(a, []string{usual})
		} else if a.Type == runspec.Flag {
			a.Default = []string{"false"}
		}
		args = append(args, a)
	}
	return args
}

// split takes apart a list that was typed with commas.
func split(a runspec.Arg, values []string) []string {
	if !a.Multiple || len(values) != 1 {
		return values
	}
	values = strings.Split(values[0], ",")
	for i := range values {
		values[i] = strings.TrimSpace(values[i])
	}
	return values
}

func (rs *runbooks) renderCall(call *squadv1.RunbookCall) (string, error) {
	given, err := runspec.ReadValues(call.GetArguments())
	if err != nil {
		return "", fault.Invalid.New("%w", err)
	}
	return rs.render(call.GetId(), given)
}

// render gives the message that asks an agent to follow a runbook.
func (rs *runbooks) render(id string, given runspec.Values) (string, error) {
	id, book, err := find(rs.Settings.Current(), id)
	if err != nil {
		return "", err
	}
	args := arguments(book)
	for name, values := range given {
		a, _ := args.Find(name)
		given[name] = split(a, values)
	}
	values, err := args.Check(given)
	if err != nil {
		return "", fault.Invalid.New("%s: %w", id, err)
	}
	filling := map[string]string{}
	for _, a := range args {
		if values[a.Name] == nil && a.Demanded() {
			return "", fault.Invalid.New("%s: %s is required", id, a.Name)
		}
		if values[a.Name] == nil {
			values[a.Name] = a.Default
		}
		filling[a.Name] = strings.Join(values[a.Name], ", ")
	}
	size := len(book.GetSteps())
	for _, name := range text.Placeholders(book.GetSteps()) {
		size += len(filling[name])
	}
	if size > maxRendered {
		return "", fault.Invalid.New("%s would have over 128 KiB with these values", id)
	}
	// The values are listed too, since the steps need not mention each one.
	head := "Follow the runbook " + id
	if said := values.String(); said != "" {
		head += " with " + said
	}
	return head + ":\n\n" + text.Fill(book.GetSteps(), filling), nil
}
