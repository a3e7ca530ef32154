package prompt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/squadplane/squad/console/internal/render"
	"github.com/squadplane/squad/console/internal/sanitize"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

const (
	home      = "/home/agent"
	workspace = home + "/workspace"
)

// shellLead is the shell mode's prompt, which shows the current folder.
func shellLead(dir string, width int) render.Row {
	dir = cmp.Or(dir, workspace)
	if rest, inside := strings.CutPrefix(dir, home); inside && (rest == "" || rest[0] == '/') {
		dir = "~" + rest
	}
	if width > 0 && render.Width(dir) > width/2 {
		dir = "…/" + path.Base(dir)
	}
	return render.Row{{Text: "! ", Style: render.Green | render.Bold}, {Text: sanitize.Line(dir) + " ", Style: render.Green}}
}

// ShellLine is one line for the sandbox's shell.
type ShellLine struct {
	start  *pb.ShellStart
	exit   *pb.ShellExit
	killed bool
}

// Text returns the line as it was typed.
func (sl *ShellLine) Text() string { return sl.start.GetLine() }

// Echo lays out the line as it was typed.
func (sl *ShellLine) Echo(width int) []render.Row {
	return render.Verbatim(shellLead(sl.start.GetDir(), width), render.Row{{Text: "  "}}, render.Bold, sl.Text(), width)
}

// Run runs the line with nothing on its standard input, and passes on its output, uncleaned, as it
// comes: give that to a render.NewOutput. Cancelling ctx kills the command, which is no error.
func (sl *ShellLine) Run(ctx context.Context, plane Plane, output func(text string)) error {
	err := sl.run(ctx, plane, output)
	if sl.killed = sl.exit == nil && ctx.Err() != nil; sl.killed {
		return nil
	}
	return err
}

func (sl *ShellLine) run(ctx context.Context, plane Plane, output func(string)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := plane.Shell(ctx)
	if err != nil {
		return err
	}
	// A send that fails says only EOF; the reason comes from Recv.
	_ = stream.Send(&pb.ShellRequest{Input: &pb.ShellRequest_Start{Start: sl.start}})
	_ = stream.CloseSend()
	for sl.exit == nil {
		r, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return errors.New("the plane ended the command without saying how it ended")
		}
		if err != nil {
			return err
		}
		if progress := r.GetProgress(); progress != "" {
			output(strings.TrimRight(progress, "\n") + "\n")
		} else if sl.exit = r.GetExit(); sl.exit == nil {
			output(string(r.GetStdout()) + string(r.GetStderr()))
		}
	}
	return nil
}

// Outcome lays out how a line ended: the folder that it moved to, and any status other than 0.
func (sl *ShellLine) Outcome(width int) (rows []render.Row) {
	if dir := sl.exit.GetDir(); dir != "" && dir != cmp.Or(sl.start.GetDir(), workspace) {
		rows = render.Note(dir, width)
	}
	if sl.killed {
		return render.Failure("killed", width)
	}
	if status := sl.exit.GetStatus(); status != 0 {
		rows = append(rows, render.Failure(fmt.Sprintf("exit %d", status), width)...)
	}
	return rows
}

// Begin makes a line that was typed while another ran start in the folder where that one ended.
func (p *Prompt) Begin(sl *ShellLine) { sl.start.Dir = p.dir }

// Finish records the folder in which a line ended, for the next to start in.
func (p *Prompt) Finish(sl *ShellLine) {
	if !sl.killed {
		// After a failure to start, which may be for a directory that is gone, that is the workspace.
		p.dir = sl.exit.GetDir()
	}
}

func (p *Prompt) completePath() {
	start, word := lastWord(p.line.before)
	p.wanted = &Lookup{kind: paths, agent: p.agent, dir: p.dir, line: p.line.before[:start], word: word}
}

// offerPaths completes as far as the paths agree, and lists them if there are several.
func (p *Prompt) offerPaths(head, word string, items []item) {
	if len(items) == 0 {
		return
	}
	if len(items) == 1 {
		p.line.before = head + finishPath(items[0].word)
		return
	}
	common := items[0].word
	for _, it := range items {
		for !strings.HasPrefix(it.word, common) {
			_, size := utf8.DecodeLastRuneInString(common)
			common = common[:len(common)-size]
		}
	}
	if len(common) > len(word) {
		p.line.before = head + escape(common)
	}
	p.menu = menu{head: head, shown: items, at: -1}
}

// pathItems leaves out names that cannot be typed into a line as they are.
func pathItems(words []string) (items []item) {
	for _, word := range words {
		if sanitize.Clean(word) == word && !strings.Contains(word, "\n") {
			items = append(items, item{word: word})
		}
	}
	return items
}

func finishPath(word string) string {
	if strings.HasSuffix(word, "/") {
		return escape(word)
	}
	return escape(word) + " "
}

// escape quotes a path as one bash word that more can be typed onto. A leading ~/ still expands.
func escape(word string) string {
	var b strings.Builder
	for i, r := range word {
		if strings.ContainsRune(" \t!\"#$&'()*;<>?[\\]^`{|}", r) || r == '~' && (i > 0 || !strings.HasPrefix(word, "~/")) {
			b.WriteByte('\\')
		}
		b.WriteRune(r)
	}
	return b.String()
}

// lastWord finds the word that a half-typed line ends in, and takes off its quoting.
func lastWord(line string) (start int, word string) {
	var b strings.Builder
	var quote rune
	escaped := false
	for i, r := range line {
		switch {
		case escaped:
			escaped = false
			b.WriteRune(r)
		case r == '\\' && quote != '\'':
			escaped = true
		case r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote = r
		case quote == 0 && strings.ContainsRune(" \t\n;|&<>(", r):
			start = i + 1
			b.Reset()
		default:
			b.WriteRune(r)
		}
	}
	return start, b.String()
}
