package runspec

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/policy"
)

const (
	maxIncludes = 8
	maxDepth    = 16
	maxCommands = 1000
	maxArgs     = 200
	maxProse    = 1 << 10
)

// plainName is what may become a file's name or an option, and stay one.
var plainName = text.Pattern(`^[\pL\pN_][\pL\pN_.:+-]*$`, 128)

// reader makes one runnable out of its table.
type reader struct {
	host *Host
	// name is the runnable's, and folder its package's, which includes may not leave.
	name, folder string
	// level and reason are for a command that declares none.
	level    policy.Level
	reason   string
	commands int
}

// scope is what a command takes from the tables around it.
type scope struct {
	depth int
	// file is the one that the table is in, and includes counts the files on the way to it.
	file     string
	includes int
	// shared has the shared-args in reach, nearest first.
	shared []Table
	become Become
}

func (r *reader) command(name string, t Table, s scope) (c Command, err error) {
	if r.commands++; r.commands > maxCommands || s.depth > maxDepth {
		return c, fmt.Errorf("it has over %d commands, or nests them over %d deep", maxCommands, maxDepth)
	}
	if !plainName(name) {
		return c, fmt.Errorf("%.80q cannot be a command's name", name)
	}
	t, inner, err := r.include(t, s)
	if err != nil {
		return c, err
	}
	s.depth, s.shared = s.depth+1, append([]Table{t.table("shared-args")}, s.shared...)
	if s.become, err = r.host.become(t, s.become); err != nil {
		return c, err
	}
	c = Command{
		Name: name, Description: prose(t.Get("description")), JSON: t.Get("output").Str == "json", Become: s.become,
		Level: level(t.Get("autonomy").String(), r.level), Reason: prose(t.Get("autonomy-reason")),
		NeedsCommand: t.Get("require-command").Bool() && len(t.table("commands")) > 0,
	}
	if !t.Get("autonomy").Exists() {
		c.Reason = cmp.Or(r.reason, c.Reason)
	}
	if c.Args, err = readArgs(t.table("args"), s.shared); err != nil {
		return c, err
	}
	for i, a := range c.Args {
		c.Args[i].OnHost = a.OnHost || r.host.has(Variable(r.name, a.Name))
	}
	for _, m := range t.table("groups") {
		c.Groups = append(c.Groups, readGroup(m.Key, TableOf(m.Value)))
	}
	s.file, s.includes = inner.file, inner.includes
	for _, m := range t.table("commands") {
		child, err := r.command(m.Key, TableOf(m.Value), s)
		if err != nil {
			return c, err
		}
		c.Commands = append(c.Commands, child)
	}
	return c, nil
}

// include merges into t the files that it includes. The scope that it returns is that of the file
// which has the subcommands.
func (r *reader) include(t Table, s scope) (Table, scope, error) {
	name := t.Get("include")
	if !name.Exists() {
		return t, s, nil
	}
	inner := s
	inner.file, inner.includes = path.Join(path.Dir(s.file), name.String()), s.includes+1
	switch {
	case path.IsAbs(name.String()) || !strings.HasPrefix(inner.file, strings.TrimSuffix(r.folder, "/")+"/"):
		return nil, s, fmt.Errorf("it includes %.200q, which is outside its package", name.String())
	case inner.includes > maxIncludes:
		return nil, s, fmt.Errorf("its includes go round in a circle, or over %d deep", maxIncludes)
	}
	other, err := r.host.file(inner.file)
	if err == nil {
		other, inner, err = r.include(other, inner)
	}
	if err != nil {
		return nil, s, err
	}
	if t.Get("commands").Exists() {
		inner = s
	}
	t = slices.DeleteFunc(slices.Clone(t), func(m Member) bool { return m.Key == "include" })
	own := map[string]bool{}
	for _, m := range t {
		own[fold(m.Key)] = true
	}
	for _, m := range other {
		if own[fold(m.Key)] {
			return nil, s, fmt.Errorf("%.80s is set both in it and in %.200s, which it includes", m.Key, name.String())
		}
	}
	return append(t, other...), inner, nil
}

func prose(v gjson.Result) string { return text.Line(v.String(), maxProse) }

// ReadArgs reads an args table that stands alone.
func ReadArgs(t Table) (Args, error) { return readArgs(t, nil) }

func readArgs(t Table, shared []Table) (args Args, _ error) {
	if len(t) > maxArgs {
		return nil, fmt.Errorf("it has %d arguments, and can have %d", len(t), maxArgs)
	}
	for _, m := range t {
		a, err := readArg(m, shared)
		clash := func(other Arg) bool {
			return a.Position > 0 && other.Position == a.Position || a.Type == Rest && other.Type == Rest
		}
		if err == nil && slices.ContainsFunc(args, clash) {
			err = errors.New("another argument has its place")
		}
		if err != nil {
			return nil, fmt.Errorf("argument %.80q: %w", m.Key, err)
		}
		args = append(args, a)
	}
	return args, nil
}

// fields returns an argument's table. A bare value is its default.
func fields(v gjson.Result) Table {
	if v.IsObject() {
		return TableOf(v)
	}
	return Table{{"default", v}}
}

func readArg(m Member, shared []Table) (Arg, error) {
	t := fields(m.Value)
	if use := t.Get("use"); use.Exists() {
		i := slices.IndexFunc(shared, func(s Table) bool { return s.named(use.String()).Exists() })
		if i < 0 {
			return Arg{}, fmt.Errorf("no shared-args has %.80q", use.String())
		}
		t = append(t, fields(shared[i].named(use.String()))...) // Get finds the first
	}
	a := Arg{
		Name: m.Key, Type: cmp.Or(prose(t.Get("type")), infer(t)), Description: prose(t.Get("description")),
		Default: Texts(t.Get("default")), Options: Texts(t.Get("options")), OnHost: len(Texts(t.Get("env"))) > 0,
		Pattern: t.Get("pattern").String(), MinLength: t.Get("min-length").Int(), MaxLength: t.Get("max-length").Int(),
		Multiple: t.Get("multiple").Bool(), Delimiter: t.Get("delimiter").String(), Position: t.Get("position").Int(),
		Level: level(t.Get("autonomy").String(), policy.Autonomous), Required: t.Get("required").Bool(),
	}
	if !t.Get("required").Exists() {
		a.Required = !t.Get("default").Exists() && a.Type != Flag && a.Type != Rest
	}
	if why := t.Get("deprecated"); why.Type != gjson.False {
		a.Deprecated = prose(why)
	}
	if ends := t.Get("range").Array(); len(ends) == 2 {
		a.Range = []float64{ends[0].Float(), ends[1].Float()}
	}
	return a, a.Problem()
}

// Problem says what is wrong with the definition.
func (a Arg) Problem() error {
	switch {
	case !plainName(a.Name):
		return errors.New("a name has letters, digits, hyphens and underscores")
	case strings.HasPrefix(strings.ReplaceAll(a.Name, "-", "_"), "runspec_"):
		return errors.New("names that start with runspec are reserved")
	case a.Type == Choice && len(a.Options) == 0:
		return errors.New("a choice needs options")
	}
	return nil
}

func infer(t Table) string {
	switch usual := t.Get("default"); {
	case t.Get("options").Exists():
		return Choice
	case usual.IsBool():
		return Flag
	case usual.Type == gjson.Number && strings.ContainsAny(usual.Raw, ".eE"):
		return Float
	case usual.Type == gjson.Number:
		return Int
	}
	return Str
}

func readGroup(name string, t Table) Group {
	one := t.Get("exactly-one").Bool()
	return Group{
		Name: name, Args: Texts(t.Get("args")), AllOrNone: t.Get("inclusive").Bool(),
		AtMostOne: one || t.Get("exclusive").Bool(), AtLeastOne: one || t.Get("at-least-one").Bool(),
		If: cmp.Or(t.Get("if").String(), t.Get("condition").String()), Requires: Texts(t.Get("requires")),
	}
}
