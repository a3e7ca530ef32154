package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/console/internal/client"
	"github.com/squadplane/squad/console/internal/render"
	"github.com/squadplane/squad/console/internal/sanitize"
	"github.com/squadplane/squad/console/internal/tty"
	"github.com/squadplane/squad/proto/dial"
	"github.com/squadplane/squad/proto/show"
)

// session is one run of one command.
type session struct {
	*line
	ctx      context.Context
	flag     *cli.Context
	plane    *client.Client
	json     bool
	out, err *output
}

func newSession(l *line, flags *cli.Context) (*session, error) {
	dir, err := dial.StateDir(flags.String("state"))
	if err != nil {
		return nil, err
	}
	// The client is never closed: the process exits with the command, and closing would only delay that.
	plane, err := client.New(dir)
	if err != nil {
		return nil, err
	}
	return &session{
		line: l, ctx: flags.Context, flag: flags, plane: plane, json: flags.Bool("json"),
		out: newOutput(os.Stdout), err: newOutput(os.Stderr),
	}, nil
}

// finish turns a command's error into a message for a person. Output that could not be written is an error too.
func (s *session) finish(err error) error {
	err = cmp.Or(err, s.out.failed)
	if _, worded := errors.AsType[*exit](err); worded || err == nil {
		return err
	}
	return errors.New(s.plane.Explain(err))
}

// arg returns an argument, or "" for one that was left out.
func (s *session) arg(i int) string {
	if i < len(s.args) {
		return s.args[i]
	}
	return ""
}

// report prints a command's outcome: msg with --json, and otherwise a line of words.
func (s *session) report(msg proto.Message, format string, args ...any) {
	if s.json {
		s.out.message(msg)
		return
	}
	s.out.print(sanitize.Line(fmt.Sprintf(format, args...)) + "\n")
}

// conclude ends a command with the error of its last call or, if there is none, with a report.
func (s *session) conclude(err error, msg proto.Message, format string, args ...any) error {
	if err == nil {
		s.report(msg, format, args...)
	}
	return err
}

// answer is conclude for a command whose outcome is a document.
func (s *session) answer(err error, msg proto.Message, document string) error {
	if err == nil && s.json {
		s.out.message(msg)
	} else if err == nil {
		s.out.document(document)
	}
	return err
}

// list prints items as JSON, or as a table with a row for each. If there are no items, it says none.
func list[M proto.Message](s *session, items []M, none string, header []string, row func(M) []string) {
	switch {
	case s.json:
		messages(s.out, items)
	case len(items) == 0:
		s.err.print(none + "\n")
	default:
		s.out.table(append([][]string{header}, each(items, row)...))
	}
}

// each returns what get gives for every item.
func each[Item, Value any](items []Item, get func(Item) Value) []Value {
	values := make([]Value, len(items))
	for i, item := range items {
		values[i] = get(item)
	}
	return values
}

// interruptible runs work with a context that ^C cancels, so that it can clean up. After a ^C, the command
// exits with text.
func (s *session) interruptible(text string, work func(context.Context) error) error {
	ctx, stop := signal.NotifyContext(s.ctx, os.Interrupt)
	defer stop()
	if err := work(ctx); ctx.Err() == nil {
		return err
	}
	return &exit{status: interrupted, text: text}
}

// lost tells the operator that a stream is waiting for the plane to come back.
func (s *session) lost() {
	s.err.print(s.err.Note("lost the plane; waiting for squadd to come back"))
}

// canAsk reports whether there is a person to put a question to.
func canAsk() bool { return tty.Is(os.Stdin, os.Stderr) }

// output is standard output or standard error, with the style that suits it.
type output struct {
	render.Printer
	file     *os.File
	terminal bool
	// failed is the first error in writing.
	failed error
}

func newOutput(f *os.File) *output {
	o := &output{file: f, terminal: tty.Is(f)}
	if o.terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" {
		o.Theme = render.ThemeNamed(os.Getenv("SQUAD_THEME"))
	}
	o.Width, _ = tty.Size(f)
	return o
}

// print writes text that is already safe.
func (o *output) print(text string) {
	if text != "" && o.failed == nil {
		_, o.failed = io.WriteString(o.file, text)
	}
}

// document writes outside text as whole lines: untouched in a pipe, cleaned at a terminal.
func (o *output) document(text string) {
	if o.terminal {
		text = sanitize.Clean(text)
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	o.print(text)
}

// message writes one line of JSON.
func (o *output) message(msg proto.Message) {
	// protojson varies its spacing on purpose.
	var line bytes.Buffer
	loose, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(msg)
	o.failed = cmp.Or(o.failed, err, json.Compact(&line, loose))
	o.print(show.Exact(line.String()) + "\n")
}

// table writes rows in columns.
func (o *output) table(rows [][]string) {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = sanitize.Line(cell)
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush()
	for row := range strings.Lines(b.String()) {
		o.print(strings.TrimRight(row, " \n") + "\n")
	}
}

// messages writes a line of JSON for each item.
func messages[M proto.Message](o *output, items []M) {
	for _, item := range items {
		o.message(item)
	}
}
