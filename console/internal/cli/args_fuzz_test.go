package cli

import (
	"slices"
	"strings"
	"testing"
)

// Every word of a line that is taken ends up in exactly one place, and none is changed or moved.
func FuzzCommandLine(f *testing.F) {
	for _, seed := range []string{
		"rm\nscout\n--purge", "--state\n/s\nkey\n--json\nls", "wake\n- a list\n--timeout=1s\n--\n--detach\n--",
		"do\n/mcp\nadd\nx\nnpx\n-y", "new\n--limit", "wake\n\n-\n---\n--=\n\xff", "sh\n--state\n--\n--\nls\n-h",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		words := strings.Split(typed, "\n")
		l, err := parse(commands(), words)
		if err != nil || l.check() != nil {
			return
		}
		rest := words
		for _, arg := range l.args {
			i := slices.Index(rest, arg)
			if i < 0 {
				t.Fatalf("%q gave the arguments %q", words, l.args)
			}
			rest = rest[i+1:]
		}
		if !slices.Equal(l.args[len(l.args)-l.literal:], words[len(words)-l.literal:]) {
			t.Fatalf("%q: what follows -- became %q", words, l.args)
		}
		// Put back together with nothing left to guess, it is the same line.
		plain := slices.Concat(strings.Fields(l.command.path)[1:], l.flags, []string{"--"}, l.args)
		again, err := parse(commands(), plain)
		if err != nil || again.command.path != l.command.path || !slices.Equal(again.flags, l.flags) || !slices.Equal(again.args, l.args) {
			t.Fatalf("%q is %+v, and %q is %+v (%v)", words, l, plain, again, err)
		}
	})
}
