// Package prompt is the state of the line at which the operator types, shared by the console and
// squad chat: editing, history, the slash menu and the shell mode. It draws nothing and never
// waits: what needs the plane is handed out as a Lookup or a ShellLine, to be run on any goroutine.
// Everything else belongs to one goroutine.
package prompt

import (
	"slices"
	"strings"

	"github.com/squadplane/squad/console/internal/render"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// Key is what a key means. Each front end binds its own keys to these.
type Key uint8

// The keys.
const (
	Enter Key = iota + 1
	Newline
	Tab
	Escape
	Backspace
	Delete
	Left
	Right
	Home
	End
	WordLeft
	WordRight
	DeleteWord
	DeleteToStart
	DeleteToEnd
	// Up and Down move in the menu, and are Unhandled when it is closed.
	Up
	Down
	// Older and Newer walk the history.
	Older
	Newer
)

// Kind says what came of a key.
type Kind uint8

// The kinds.
const (
	// Unhandled leaves the key to the caller: Tab, Escape, Up and Down when they mean nothing here.
	Unhandled Kind = iota
	Handled
	// Say sends Text to the agent.
	Say
	// Command runs Text, which starts with a slash.
	Command
	// Shell runs ShellLine.
	Shell
	Quit
)

// Action is what the caller must do about a key.
type Action struct {
	Kind Kind
	Text string
	// Secret says that Text may contain a secret, and must not be shown.
	Secret    bool
	ShellLine *ShellLine
}

// Shown returns Text as it may be shown: without the arguments, if they may contain a secret.
func (a Action) Shown() string {
	if words := strings.Fields(a.Text); a.Secret && len(words) > 1 {
		return words[0] + " …"
	}
	return a.Text
}

// Prompt is the line typed at one agent.
type Prompt struct {
	agent string
	line  Line
	// said is the history of messages, and ran that of the shell mode.
	said, ran history
	inShell   bool
	dir       string

	// table is the plane's commands, once they were looked up.
	table []*pb.Command
	menu  menu
	// wanted is the lookup whose answer is awaited.
	wanted *Lookup
}

// New returns an empty prompt for an agent. Its menu has the plane's commands, and /quit.
func New(agent string) *Prompt { return &Prompt{agent: agent} }

// SetCommands gives the prompt the plane's table, so that the first menu need not wait for it.
func (p *Prompt) SetCommands(table []*pb.Command) { p.table = table }

// Text returns what is typed.
func (p *Prompt) Text() string { return p.line.Text() }

// Empty reports whether nothing is typed.
func (p *Prompt) Empty() bool { return p.line.Empty() }

// InShell reports whether lines go to the sandbox's shell.
func (p *Prompt) InShell() bool { return p.inShell }

// Set replaces what is typed, as with the text that an editor saved.
func (p *Prompt) Set(text string) {
	p.line.Set(strings.TrimRight(text, "\r\n"))
	p.closeMenu()
}

// Restore gives back the question of a stopped turn, unless something else is being typed.
func (p *Prompt) Restore(question string) {
	if p.Empty() && !p.inShell {
		p.Set(question)
	}
}

// Remember adds a line to the history, such as one sent before this program started.
func (p *Prompt) Remember(line string) { p.said.add(line) }

// HasHistory reports whether Older or Newer would do anything.
func (p *Prompt) HasHistory() bool { return len(p.history().lines) > 0 }

func (p *Prompt) history() *history {
	if p.inShell {
		return &p.ran
	}
	return &p.said
}

// Type takes a typed character. A ! at an empty prompt enters the shell mode.
func (p *Prompt) Type(r rune) {
	if r == '!' && p.Empty() && !p.inShell {
		p.inShell = true
		return
	}
	p.Paste(string(r))
}

// Paste takes text in which no character is a key.
func (p *Prompt) Paste(text string) {
	p.line.Insert(text)
	p.edited()
}

// Press takes a key. Afterwards, as after Type and Paste, ask for the Lookup.
func (p *Prompt) Press(key Key) Action {
	switch open := p.MenuOpen(); {
	case open && key == Up:
		p.menu.move(-1)
	case open && key == Down:
		p.menu.move(1)
	case open && key == Escape:
		p.closeMenu()
	case open && (key == Tab || key == Enter && p.menu.chooses(p.Text())):
		p.choose()
	case key == Enter:
		return p.submit()
	case key == Tab && p.inShell && !p.Empty():
		p.completePath()
	case key == Backspace && p.inShell && p.Empty():
		p.inShell = false
	case key == Older:
		p.walk(1)
	case key == Newer:
		p.walk(-1)
	case p.line.Press(key):
		p.edited()
	default:
		return Action{}
	}
	return Action{Kind: Handled}
}

func (p *Prompt) walk(steps int) {
	if p.history().walk(&p.line, steps) {
		// An open menu would capture the keys that continue through the history.
		p.closeMenu()
	}
}

func (p *Prompt) submit() Action {
	text, history := strings.TrimSpace(p.Text()), p.history()
	p.Set("")
	history.back = 0
	action := Action{Kind: Say, Text: text}
	switch {
	case text == "":
		return Action{Kind: Handled}
	case p.inShell:
		action.Kind, action.ShellLine = Shell, &ShellLine{start: &pb.ShellStart{Agent: p.agent, Line: text, Dir: p.dir}}
	case strings.EqualFold(text, "/quit"):
		return Action{Kind: Quit}
	case text[0] == '/':
		action.Kind, action.Secret = Command, p.table == nil || HasSecret(p.table, text)
	}
	if !action.Secret {
		history.add(text)
	}
	return action
}

// HasSecret reports whether a command's line must be kept out of any history and output.
func HasSecret(table []*pb.Command, line string) bool {
	words := strings.Fields(line)
	return len(words) > 1 && slices.ContainsFunc(table, func(c *pb.Command) bool {
		return c.GetSecret() && strings.EqualFold("/"+c.GetName(), words[0])
	})
}

// Layout lays out the prompt in at most height rows.
func (p *Prompt) Layout(width, height int) Layout {
	lead := render.Row{{Text: "> ", Style: render.Accent | render.Bold}}
	if p.inShell {
		lead = shellLead(p.dir, width)
	}
	return p.line.Layout(lead, width, height)
}
