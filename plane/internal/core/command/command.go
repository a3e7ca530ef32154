// Package command is the one table of slash commands. It drives /help, completion, the reference
// in the docs, and what an agent may ask for. Features hand it their rows.
package command

import (
	"context"
	"fmt"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/policy"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Call is a line on its way to a command.
type Call struct {
	Agent string
	// Args are the words after the command's name, and Rest is the same text unsplit.
	Args []string
	Rest string
	// Asked says that the agent asked for this; the operator did not type it.
	Asked bool
	// Approved says that the operator said yes to the ask's card.
	Approved bool
}

// Arg returns the word at i in lower case, or "" if there are fewer.
func (c Call) Arg(i int) string {
	if i >= len(c.Args) {
		return ""
	}
	return strings.ToLower(c.Args[i])
}

// AfterVerb returns the text that follows the first word, as it was typed.
func (c Call) AfterVerb() string {
	return strings.TrimSpace(strings.TrimLeftFunc(c.Rest, func(r rune) bool { return !unicode.IsSpace(r) }))
}

// ErrUsage is returned by Run, and replaced with the command's usage.
var ErrUsage = fault.Invalid.New("the arguments do not fit")

// NeedSecret is returned by Run before it has changed anything. The operator's client then asks for
// the secret, stores it and sends the line again.
type NeedSecret struct {
	// Name is the secret's name. Why is a sentence that says what it is and where to get one.
	Name, Why string
}

func (n *NeedSecret) Error() string {
	return fmt.Sprintf("%s Store it with `squad key set %s`.", n.Why, n.Name)
}

// Command is a row of the table.
type Command struct {
	// Name has no slash. Usage shows the arguments; without it, the command takes none.
	Name, Usage, Summary string
	// Run answers in plain text.
	Run func(context.Context, Call) (string, error)
	// Complete, if set, lists the words that can follow those in the call.
	Complete func(Call) []*squadv1.Completion
	// Question, if set and not empty for this call, needs a yes from the operator first.
	Question func(Call) string
	// Secret says that the arguments can contain a secret. They are never logged, and a refused ask does
	// not hand the operator the line, because getting it typed may be the very attack.
	Secret bool
	// Mask, if set, gives the arguments as they may be logged, where only some can contain a secret.
	Mask func(Call) string
	// Logged, if set, gives the output as it may be logged, where that can contain a secret.
	Logged func(output string) string
	// Ask is what an agent may ask for. The zero value is nothing.
	Ask Ask
}

// Ask declares what an agent may ask of a command. Allow only what widens nothing.
type Ask struct {
	// May says it in a few words, for the model and the docs, such as "a lower ceiling".
	May string
	// Effects says what the ask would do. Its error refuses an ask that only the operator may type.
	Effects func(Call) (policy.Effects, error)
	// Tell gives the agent the answer too, or the failure. Neither may then contain anything secret.
	Tell bool
}

// Words makes completions of bare words.
func Words(words ...string) []*squadv1.Completion {
	list := make([]*squadv1.Completion, len(words))
	for i, word := range words {
		list[i] = &squadv1.Completion{Word: word}
	}
	return list
}

// OneOf makes a Complete for a command that takes one of these words.
func OneOf(words ...string) func(Call) []*squadv1.Completion {
	return func(c Call) []*squadv1.Completion {
		if len(c.Args) > 0 {
			return nil
		}
		return Words(words...)
	}
}

// Columns lines up rows whose cells are separated by tabs.
func Columns(rows []string) string {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprint(w, strings.Join(rows, "\n"))
	_ = w.Flush() // a Builder never fails
	return out.String()
}

// Synopsis is the command as /help shows it.
func (c Command) Synopsis() string { return strings.TrimSpace("/" + c.Name + " " + c.Usage) }

// Until makes a Logged that puts other words in place of a mark and all that follows it.
func Until(mark, instead string) func(output string) string {
	return func(output string) string {
		if before, _, found := strings.Cut(output, mark); found {
			return before + instead
		}
		return output
	}
}
