package job_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata"

	"github.com/squadplane/squad/plane/internal/automation/hours"
	"github.com/squadplane/squad/plane/internal/automation/job"
	"github.com/squadplane/squad/plane/internal/automation/schedule"
	"github.com/squadplane/squad/plane/internal/automation/trigger"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/channel/webhook"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/loop/outbox"
	"github.com/squadplane/squad/plane/internal/loop/turn"
	"github.com/squadplane/squad/plane/internal/model/llm"
	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
	"github.com/squadplane/squad/plane/planetest/rig"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	scout = "scout"
	// monday is the start of a week.
	monday = "2027-01-04T00:00:00Z"
)

var (
	must, contains, lacks = planetest.Must, planetest.Contains, planetest.Lacks

	socket   = &squadv1.Origin{Channel: squadv1.SocketChannel, Trust: squadv1.Trust_TRUST_OPERATOR}
	paired   = &squadv1.Origin{Channel: "telegram", Thread: "7", Sender: "owner", Trust: squadv1.Trust_TRUST_OPERATOR}
	stranger = &squadv1.Origin{Channel: "email", Thread: "t1", Sender: "someone@example.net", Trust: squadv1.Trust_TRUST_DATA}
)

// plane is the standing jobs on a fake clock, with the real store and loop. Its channels and tools
// only note what they are given.
type plane struct {
	*turn.Runner
	t         *testing.T
	dir       string
	model     *fakemodel.Server
	transport *http.Transport
	commands  *command.Table
	outbox    *outbox.Outbox
	triggers  *trigger.Triggers
	stop      func()

	mu    sync.Mutex
	noted []string
	// line, if set, is each attempt at sending.
	line func(*outbox.Item) error
}

// obey is planetest.Obey for a last line that the plane has put words before.
func obey(r fakemodel.Request) fakemodel.Response {
	if last := r.Last(); last.Role == fakemodel.User && !strings.Contains(last.Text, "</data-") {
		r.Messages = []fakemodel.Message{{Text: last.Text[strings.LastIndexByte(last.Text, '\n')+1:]}}
	}
	return planetest.Obey(r)
}

// story runs fn against a new plane, from a time on.
func story(t *testing.T, from string, fn func(*testing.T, *plane)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		start, err := time.Parse(time.RFC3339, from)
		must(t, err)
		pass(time.Until(start))
		p := &plane{t: t, dir: t.TempDir()}
		p.model, p.transport = fakemodel.StartInMemory(obey)
		p.start()
		defer p.model.Close()
		defer func() { p.stop() }()
		toml := "rota.time_zone = 'UTC'\n" + rig.ModelSettings(fakemodel.Chat, p.model.URL)
		must(t, p.Settings.Update(func(s *squadv1.Settings) error { return settings.Apply(s, []byte(toml)) }))
		_, err = p.Agents.Create(scout, nil)
		must(t, err)
		fn(t, p)
	})
}

// pass moves the fake clock on, and lets the plane do all that it then can.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (p *plane) start() {
	db, err := store.Open(p.dir)
	must(p.t, err)
	deps, err := turn.OpenDeps(db, p.dir)
	must(p.t, err)
	client := llm.NewClient(p.transport)
	p.Runner = turn.New(deps, client, nil)
	p.commands = command.NewTable(db, deps.Log)
	loops := p.plug()
	must(p.t, p.Desk.Start())
	must(p.t, p.Start())
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for _, loop := range loops {
		running.Go(func() { loop(ctx) })
	}
	p.stop = func() {
		cancel()
		running.Wait()
		p.Desk.Close()
		p.Close()
		p.transport.CloseIdleConnections()
		must(p.t, db.Close())
	}
	synctest.Wait()
}

func (p *plane) plug() (loops []func(context.Context)) {
	hours, err := hours.New(p.Settings)
	must(p.t, err)
	p.outbox = outbox.New(p.Runner)
	p.outbox.Handle("telegram", outbox.Channel{Send: p.carry})
	p.outbox.Handle("email", outbox.Channel{Send: p.carry, Drafts: true})
	wakes, err := schedule.NewWakes(p.Runner, p.outbox, hours)
	must(p.t, err)
	jobs := job.New(p.Runner, p.outbox, hours)
	schedules := schedule.New(p.Runner, jobs)
	p.triggers = trigger.New(p.Runner, jobs)
	p.triggers.AddSource(trigger.Source{Name: "email", Fields: []string{"from", "subject", "body"}, Drafts: true})

	p.Gate.Add(append(wakes.Tools(), schedules.Tool(), p.triggers.Tool, hours.Tool())...)
	for _, name := range []string{"diagnose", "deploy", "send_mail"} {
		p.Gate.Add(tool.New(tool.Spec[struct{}]{Name: name, Level: tool.Confirm, Run: func(context.Context, tool.Call, struct{}) (tool.Result, error) {
			p.note("ran " + name)
			return tool.Result{Text: name + " is done"}, nil
		}}))
	}
	p.MarkSending("send_mail")
	p.commands.Add(schedules.Command(wakes), p.triggers.Command(), hours.Command(), p.Meter.Command(), webhook.New(p.Runner, p.triggers).Command())
	return append(loops, p.outbox.Run, jobs.Run, schedules.Run, wakes.Run)
}

// down stops the plane for a while.
func (p *plane) down(d time.Duration) {
	p.stop()
	pass(d)
	p.start()
}

func (p *plane) carry(_ context.Context, item *outbox.Item) error {
	p.mu.Lock()
	line := p.line
	p.mu.Unlock()
	if line != nil {
		if err := line(item); err != nil {
			return err
		}
	}
	kind := string(item.Kind)
	if item.To.GetDraft() {
		kind = "draft"
	}
	p.note(fmt.Sprintf("%s %s/%s/%s: %s", kind, item.To.GetChannel(), item.To.GetThread(), item.To.GetRecipient(), item.Text))
	return nil
}

func (p *plane) setLine(line func(*outbox.Item) error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.line = line
}

func (p *plane) note(what string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.noted = append(p.noted, what)
}

// expect checks the start of each thing that has run or been sent since it was last called.
func (p *plane) expect(want ...string) {
	p.t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	ok := len(p.noted) == len(want)
	for i := 0; ok && i < len(want); i++ {
		ok = strings.HasPrefix(p.noted[i], want[i])
	}
	if !ok {
		p.t.Errorf("got %q, want %q", p.noted, want)
	}
	p.noted = nil
}

// hear takes a turn, and returns what the model was last told.
func (p *plane) hear(origin *squadv1.Origin, text string) string {
	p.t.Helper()
	_, err := p.Send(turn.Event{Agent: scout, Origin: origin, Text: text})
	must(p.t, err)
	return p.told()
}

func (p *plane) told() string {
	synctest.Wait()
	requests := p.model.Requests()
	if len(requests) == 0 {
		return ""
	}
	return requests[len(requests)-1].Last().Text
}

// try returns a command's answer, or "error: " and its refusal.
func (p *plane) try(line string) string {
	resp, err := p.commands.Run(p.t.Context(), scout, line, true)
	if synctest.Wait(); err != nil {
		return "error: " + err.Error()
	}
	return resp.GetOutput()
}

func (p *plane) do(line string) string {
	p.t.Helper()
	out := p.try(line)
	if strings.HasPrefix(out, "error: ") {
		p.t.Fatalf("%s: %s", line, out)
	}
	return out
}

func (p *plane) entries() (list []*squadv1.Entry) {
	must(p.t, p.DB.View(func(tx *store.Tx) error {
		head, err := conversation.Head(tx, scout)
		if err == nil {
			list, err = conversation.List(tx, conversation.Span{Conversation: head.GetConversation()})
		}
		return err
	}))
	return list
}

// expectTurns checks when each turn of the conversation ended, on a zone's clock.
func (p *plane) expectTurns(zone *time.Location, want string) {
	p.t.Helper()
	var times []string
	for _, e := range p.entries() {
		if e.GetEnd() != nil {
			times = append(times, e.GetTime().AsTime().In(zone).Format("02 15:04 MST"))
		}
	}
	if got := strings.Join(times, ", "); got != want {
		p.t.Errorf("turns at %q, want %q", got, want)
	}
}

func (p *plane) notices() (all string) {
	for _, e := range p.entries() {
		all += e.GetNotice().GetText()
	}
	return all
}

// card returns the pending card, or nil.
func (p *plane) card() *squadv1.Approval {
	pending, err := store.Read(p.DB, func(tx *store.Tx) ([]*squadv1.Approval, error) { return p.Desk.Pending(tx, scout) })
	must(p.t, err)
	return append(pending, nil)[0]
}

func (p *plane) approve() string {
	p.t.Helper()
	_, err := p.Desk.Approve(p.card().GetId(), "")
	must(p.t, err)
	return p.told()
}
