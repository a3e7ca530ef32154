package runspec

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/core/policy"
)

// The wrappers take variables from standard input, where no process list shows them, and then
// become the runnable. Python's suits sudo rules that allow no shell.
const (
	shellWrapper  = `while IFS= read -r l; do [ "$l" = . ] && exec "$@" </dev/null; l=$(printf %b. "$l"); export "${l%.}"; done; exit 125`
	pythonWrapper = `import os,sys;l=sys.stdin.buffer.read().split();l.pop()==b"." or sys.exit(125);` +
		`os.environb.update((k,bytes(int(o,8) for o in v.split(b"\x5c")[1:])) for k,v in(x.split(b"=") for x in l));` +
		`os.execv(sys.argv[1],sys.argv[1:])`
)

var notInVariable = regexp.MustCompile(`[^A-Z0-9_]`)

// Variable names the environment variable that an argument can come from.
func Variable(runnable, arg string) string {
	return notInVariable.ReplaceAllString(strings.ToUpper("RUNSPEC_"+runnable+"_ARG_"+arg), "_")
}

// Call is a call that passed every check.
type Call struct {
	Runnable *Runnable
	// Command is where it stops, as At gives it.
	Command Command
	// Level is the command's, raised by the arguments that are supplied.
	Level policy.Level
	// Passwords are those that it is to be given.
	Passwords Args

	words []string
}

// Prepare checks a call. stored says whether there is a secret for a password. The arguments named
// in later count as supplied, with values that are not known yet.
func (r *Runnable) Prepare(command string, given Values, stored func(arg string) bool, later ...string) (*Call, error) {
	c, err := r.At(command)
	if err != nil {
		return nil, err
	}
	c.Args = slices.Clone(c.Args)
	for _, name := range later {
		if a, known := c.Args.Find(name); known && a.Type != Password {
			i := slices.IndexFunc(c.Args, func(other Arg) bool { return other.Name == a.Name })
			c.Args[i] = Arg{Name: a.Name, Level: a.Level, Multiple: a.List(), Position: a.Position}
		}
	}
	values, err := c.Args.Check(given)
	if err != nil {
		return nil, err
	}
	supplied := map[string]bool{}
	for _, a := range c.Args {
		supplied[a.Name] = len(values[a.Name]) > 0 && (a.Type != Flag || values[a.Name][0] == "true")
	}
	call := &Call{Runnable: r, Command: c, Level: c.Level}
	for _, a := range c.Args {
		if a.Type == Password && stored(a.Name) && (a.Required || !c.excluded(a.Name, supplied)) {
			supplied[a.Name], call.Passwords = true, append(call.Passwords, a)
		}
		switch {
		case supplied[a.Name]:
			call.Level = max(call.Level, a.Level)
		case a.Type == Flag && len(values[a.Name]) > 0 && slices.Equal(a.Default, []string{"true"}):
			return nil, fmt.Errorf("%s is a flag that is on by default, and runspec has no way to turn one off", a.Name)
		case !a.Demanded():
		case a.Type == Password:
			return nil, fmt.Errorf("%s is a password, and no secret is set for it: the operator lists %q under runnables.passwords", a.Name, r.Name+"."+a.Name)
		default:
			return nil, fmt.Errorf("%s is required", a.Name)
		}
	}
	for _, g := range c.Groups {
		if err := g.check(c.Args, supplied); err != nil {
			return nil, err
		}
	}
	call.words, err = c.words(values)
	return call, err
}

// Demanded says whether a caller has to give a value.
func (a Arg) Demanded() bool { return a.Required && !a.OnHost && len(a.Default) == 0 }

// excluded says whether an argument is ruled out by one that was supplied.
func (c Command) excluded(name string, supplied map[string]bool) bool {
	return slices.ContainsFunc(c.Groups, func(g Group) bool {
		return g.AtMostOne && slices.Contains(g.Args, name) && slices.ContainsFunc(g.Args, func(other string) bool { return supplied[other] })
	})
}

func (g Group) check(args Args, supplied map[string]bool) error {
	// One that is undeclared can't be given, and one that the host may supply is not missed.
	split := func(names []string) (given, missing []string, onHost bool) {
		for _, name := range names {
			switch a, declared := args.Find(name); {
			case !declared:
			case supplied[a.Name]:
				given = append(given, a.Name)
			case a.OnHost:
				onHost = true
			default:
				missing = append(missing, a.Name)
			}
		}
		return given, missing, onHost
	}
	given, missing, onHost := split(g.Args)
	cause, _, _ := split([]string{g.If})
	_, needed, _ := split(g.Requires)
	switch {
	case g.AtMostOne && len(given) > 1:
		return fmt.Errorf("%s cannot be given together", strings.Join(given, " and "))
	case g.AtLeastOne && len(given) == 0 && len(missing) > 0 && !onHost:
		return fmt.Errorf("it needs %s", strings.Join(missing, " or "))
	case g.AllOrNone && len(given) > 0 && len(missing) > 0:
		return fmt.Errorf("%s needs %s too", given[0], strings.Join(missing, " and "))
	case len(cause) > 0 && len(needed) > 0:
		return fmt.Errorf("%s needs %s too", g.If, strings.Join(needed, " and "))
	}
	return nil
}

// words gives the command's path, the options, the positionals and the rest, in that order.
func (c Command) words(values Values) ([]string, error) {
	words := strings.Fields(c.Name)
	var slots Args
	var rest []string
	for _, a := range c.Args {
		switch given := values[a.Name]; {
		case a.Type == Password:
		case a.Type == Rest && len(given) > 0:
			rest = append([]string{"--"}, given...)
		case a.Type == Flag && slices.Contains(given, "true"):
			words = append(words, "--"+a.Name)
		case a.Type == Flag || a.Type == Rest:
		case a.Position > 0:
			slots = append(slots, a)
		default:
			for _, value := range given {
				if value == "" || c.misread(value) || a.Delimiter != "" && strings.Contains(value, a.Delimiter) {
					words = append(words, "--"+a.Name+"="+value)
				} else {
					words = append(words, "--"+a.Name, value)
				}
			}
		}
	}
	positionals, err := c.positionals(slots, values)
	return slices.Concat(words, positionals, rest), err
}

// misread says whether a value on its own would be taken for an option or a subcommand.
func (c Command) misread(value string) bool {
	return strings.HasPrefix(value, "-") || slices.ContainsFunc(c.Commands, func(sub Command) bool { return sub.Name == value })
}

func (c Command) positionals(slots Args, values Values) (words []string, _ error) {
	slices.SortFunc(slots, func(a, b Arg) int { return cmp.Compare(a.Position, b.Position) })
	for len(slots) > 0 && len(values[slots[len(slots)-1].Name]) == 0 {
		slots = slots[:len(slots)-1]
	}
	for i, a := range slots {
		given, last := values[a.Name], slots[len(slots)-1].Name
		// An empty slot is not filled with its default, which the host's own value would outrank.
		if len(given) == 0 || len(given) > 1 && i < len(slots)-1 {
			return nil, fmt.Errorf("%s comes before %s by position, so it needs exactly one value here", a.Name, last)
		}
		if j := slices.IndexFunc(given, c.misread); j >= 0 {
			return nil, fmt.Errorf("%s goes by position, where %.80q would be read as an option or a command", a.Name, given[j])
		}
		words = append(words, given...)
	}
	return words, nil
}

// Invocation returns the words that make the call with these variables set, and its standard
// input. quote makes words into a POSIX command line.
func (c *Call) Invocation(env map[string]string, quote func(...string) string) (argv []string, stdin []byte) {
	r := c.Runnable
	argv = []string{"sh", "-c", shellWrapper, "sh"}
	if r.Python && c.Command.Become.User != "" {
		argv = []string{path.Join(r.Bin, "python"), "-c", pythonWrapper}
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		stdin = append(stdin, name+"="...)
		for _, b := range []byte(env[name]) {
			stdin = fmt.Appendf(stdin, `\0%03o`, b)
		}
		stdin = append(stdin, '\n')
	}
	argv = slices.Concat(argv, []string{path.Join(r.Bin, r.Name)}, c.words)
	return c.Command.Become.Wrap(argv, quote), append(stdin, ".\n"...)
}
