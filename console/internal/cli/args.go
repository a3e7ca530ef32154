package cli

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/urfave/cli/v2"

	"github.com/squadplane/squad/proto/show"
)

// line is a command line with its flags set apart from its arguments. urfave/cli stops reading
// flags at the first argument, so it is given only the flags.
type line struct {
	command *command
	flags   []string
	args    []string
	// literal counts the arguments at the end that came after "--".
	literal int
	help    bool
}

// parse sorts words into flags and arguments. On an error, the line has the words read so far.
func parse(root *command, words []string) (*line, error) {
	l := &line{command: root}
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		name, _, hasValue := strings.Cut(strings.TrimPrefix(word, "--"), "=")
		switch flag := l.command.flag(name); {
		case word == "--":
			l.args, l.literal = append(l.args, words...), len(words)
			return l, nil
		case word == "--help", word == "-h" && (l.command.most != unlimited || len(l.args) < 2):
			l.help = true
		case flag != nil && strings.HasPrefix(word, "--"):
			if flag.TakesValue() && !hasValue {
				if len(words) == 0 {
					return l, l.command.misuse("%s needs a value", word)
				}
				word, words = word+"="+words[0], words[1:]
			}
			l.flags = append(l.flags, word)
		case l.mistakenFlag(word):
			return l, l.unknownFlag(word)
		case len(l.command.sub) > 0:
			sub, err := l.command.find(word)
			if err != nil {
				return l, err
			}
			l.command = sub
		default:
			l.args = append(l.args, word)
		}
	}
	return l, nil
}

// mistakenFlag reports whether a word that is none of the command's flags was still meant as one.
func (l *line) mistakenFlag(word string) bool {
	name, _, _ := strings.Cut(strings.TrimLeft(word, "-"), "=")
	first, _ := utf8.DecodeRuneInString(name)
	if !strings.HasPrefix(word, "-") || !unicode.IsLetter(first) || hasSpace(name) {
		return false
	}
	if l.command.most != unlimited || len(l.args) == 0 {
		return true
	}
	// Inside free text, a word with a dash is text, unless it follows a quoted message or looks like a mistyped flag.
	return hasSpace(l.args[len(l.args)-1]) || l.nearestFlag(word) != ""
}

func (l *line) nearestFlag(word string) string {
	name, _, _ := strings.Cut(strings.TrimLeft(word, "-"), "=")
	return show.Nearest(name, l.command.flagNames())
}

func (l *line) unknownFlag(word string) error {
	hint := ""
	if near := l.nearestFlag(word); near != "" {
		hint = "; did you mean --" + near + "?"
	} else if l.command.most != 0 {
		hint = "; put -- before an argument that starts with a dash"
	}
	// A value may be a secret.
	name, _, _ := strings.Cut(word, "=")
	return l.command.misuse("unknown flag %s%s", name, hint)
}

// check refuses a line that the command cannot take.
func (l *line) check() error {
	c := l.command
	switch {
	case c.run == nil:
		return c.misuse("%s needs one of: %s", c.path, strings.Join(c.subNames(), ", "))
	case len(l.args) < c.least:
		return c.misuse("too few arguments; usage: %s %s", c.path, c.args)
	case c.most != unlimited && len(l.args) > c.most:
		return c.misuse("too many arguments; usage: %s %s", c.path, c.args)
	}
	if i := slices.IndexFunc(l.args, func(arg string) bool { return !utf8.ValidString(arg) }); i >= 0 {
		return c.misuse("argument %d is not UTF-8 text; check the terminal's encoding", i+1)
	}
	return nil
}

func (c *command) find(name string) (*command, error) {
	names := c.subNames()
	if i := slices.Index(names, name); i >= 0 {
		return c.sub[i], nil
	}
	return nil, c.misuse("unknown command %s; %s", strconv.Quote(name), show.Hint(name, names))
}

func (c *command) flagNames() []string {
	return each(c.flags, func(f cli.Flag) string { return f.Names()[0] })
}

func (c *command) flag(name string) cli.DocGenerationFlag {
	i := slices.Index(c.flagNames(), name)
	if i < 0 {
		return nil
	}
	flag, _ := c.flags[i].(cli.DocGenerationFlag)
	return flag
}

func hasSpace(s string) bool { return strings.ContainsFunc(s, unicode.IsSpace) }
