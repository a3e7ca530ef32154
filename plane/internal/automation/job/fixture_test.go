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

	"github.com/squadplane/squad/plane"
	"github.com/squadplane/squad/plane/internal/automation/hours"
	"github.com/squadplane/squad/plane/internal/automation/job"
	"github.com/squadplane/squad/plane/internal/automation/schedule"
	"github.com/squadplane/squad/plane/internal/automation/trigger"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/channel/webhook"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/loop/outbox"
	"github.com/squadplane/squad/plane/internal/reach/grant"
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

// fixture is the standing jobs on a fake clock, with the real store and loop. Its channels and tools
// only note what they are given.
type fixture struct {
	*plane.Plane
	t         *testing.T
	dir       string
	model     *fakemodel.Server
	transport *http.Transport
	triggers  *trigger.Triggers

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
func story(t *testing.T, from string, fn func(*testing.T, *fixture)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		start, err := time.Parse(time.RFC3339, from)
		must(t, err)
		pass(time.Until(start))
		p := &fixture{t: t, dir: t.TempDir()}
		p.model, p.transport = fakemodel.StartInMemory(obey)
		p.start()
		defer p.model.Close()
		defer p.stop()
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

func (p *fixture) start() {
	db, err := store.Open(p.dir)
	must(p.t, err)
	p.Plane, err = plane.Open(db, p.dir, p.transport)
	must(p.t, err)
	p.install()
	must(p.t, p.Start(context.Background()))
	synctest.Wait()
}

func (p *fixture) stop() {
	p.Close()
	p.transport.CloseIdleConnections()
	must(p.t, p.DB.Close())
}

func (p *fixture) install() {
	rota, err := hours.New(p.Settings)
	must(p.t, err)
	operatorOnly := func(*store.Tx, *squadv1.Destination) string { return "" }
	p.Outbox.Handle("telegram", outbox.Channel{Send: p.carry, Audience: operatorOnly})
	p.Outbox.Handle("email", outbox.Channel{Send: p.carry, Drafts: true, Audience: operatorOnly})
	wakes, err := schedule.NewWakes(schedule.WakeDeps{DB: p.DB, Agents: p.Agents, Inbox: p.Inbox, Turns: p.Turns, Outbox: p.Outbox, Rota: rota})
	must(p.t, err)
	jobs := job.New(job.Deps{
		DB: p.DB, Settings: p.Settings, Agents: p.Agents, Log: p.Log, Inbox: p.Inbox, Feed: p.Feed, Gate: p.Gate,
		Turns: p.Turns, Outbox: p.Outbox, Rota: rota, CheckHost: grant.CheckTarget,
	})
	p.triggers = trigger.New(trigger.Deps{DB: p.DB, Agents: p.Agents, Jobs: jobs})
	p.triggers.AddSource(trigger.Source{Name: "email", Fields: []string{"from", "subject", "body"}, Drafts: true})
	p.Install(
		jobs.Feature, wakes.Feature, p.triggers.Feature, rota.Feature,
		schedule.New(schedule.Deps{DB: p.DB, Settings: p.Settings, Agents: p.Agents, Jobs: jobs, Wakes: wakes}),
		feature.Feature{Commands: webhook.New(webhook.Deps{
			DB: p.DB, Settings: p.Settings, Secrets: p.Secrets, Agents: p.Agents, Feed: p.Feed, Turns: p.Turns, Triggers: p.triggers,
		}).Commands},
	)
	for _, name := range []string{"diagnose", "deploy", "send_mail"} {
		p.Gate.Add(tool.New(tool.Spec[struct{}]{Name: name, Level: policy.Confirm, Effects: policy.Effects{Sends: name == "send_mail"}, Run: func(context.Context, tool.Call, struct{}) (tool.Result, error) {
			p.note("ran " + name)
			return tool.Result{Text: name + " is done"}, nil
		}}))
	}
}

// down stops the plane for a while.
func (p *fixture) down(d time.Duration) {
	p.stop()
	pass(d)
	p.start()
}

func (p *fixture) carry(_ context.Context, item *outbox.Item) error {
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

func (p *fixture) setLine(line func(*outbox.Item) error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.line = line
}

func (p *fixture) note(what string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.noted = append(p.noted, what)
}

// expect checks the start of each thing that has run or been sent since it was last called.
func (p *fixture) expect(want ...string) {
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
func (p *fixture) hear(origin *squadv1.Origin, text string) string {
	p.t.Helper()
	_, err := p.Turns.Send(inbox.Event{Agent: scout, Origin: origin, Text: text})
	must(p.t, err)
	return p.told()
}

func (p *fixture) told() string {
	synctest.Wait()
	requests := p.model.Requests()
	if len(requests) == 0 {
		return ""
	}
	return requests[len(requests)-1].Last().Text
}

// try returns a command's answer, or "error: " and its refusal.
func (p *fixture) try(line string) string {
	resp, err := p.Commands.Run(p.t.Context(), scout, line, true)
	if synctest.Wait(); err != nil {
		return "error: " + err.Error()
	}
	return resp.GetOutput()
}

func (p *fixture) do(line string) string {
	p.t.Helper()
	out := p.try(line)
	if strings.HasPrefix(out, "error: ") {
		p.t.Fatalf("%s: %s", line, out)
	}
	return out
}

func (p *fixture) entries() (list []*squadv1.Entry) {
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
func (p *fixture) expectTurns(zone *time.Location, want string) {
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

func (p *fixture) notices() (all string) {
	for _, e := range p.entries() {
		all += e.GetNotice().GetText()
	}
	return all
}

// card returns the pending card, or nil.
func (p *fixture) card() *squadv1.Approval {
	pending, err := store.Read(p.DB, func(tx *store.Tx) ([]*squadv1.Approval, error) { return p.Desk.Pending(tx, scout) })
	must(p.t, err)
	return append(pending, nil)[0]
}

func (p *fixture) approve() string {
	p.t.Helper()
	_, err := p.Desk.Approve(p.card().GetId(), "")
	must(p.t, err)
	return p.told()
}
