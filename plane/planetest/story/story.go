// Package story runs schedules, triggers and the outbox on a fake clock, with the real store and loop.
package story

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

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
	// Scout is the one agent.
	Scout = "scout"
	// Monday is the start of a week.
	Monday = "2027-01-04T00:00:00Z"
)

var must = planetest.Must

// The operator at the console and in a paired chat, and a stranger by mail.
var (
	Socket   = &squadv1.Origin{Channel: squadv1.SocketChannel, Trust: squadv1.Trust_TRUST_OPERATOR}
	Paired   = &squadv1.Origin{Channel: "telegram", Thread: "7", Sender: "owner", Trust: squadv1.Trust_TRUST_OPERATOR}
	Stranger = &squadv1.Origin{Channel: "email", Thread: "t1", Sender: "someone@example.net", Trust: squadv1.Trust_TRUST_DATA}
)

// Plane is a plane whose channels and tools only note what they are given.
type Plane struct {
	*plane.Plane
	t         *testing.T
	dir       string
	Model     *fakemodel.Server
	transport *http.Transport
	Triggers  *trigger.Triggers

	mu    sync.Mutex
	noted []string
	// line, if set, is each attempt at sending.
	line func(*outbox.Item) error
}

// Obey is planetest.Obey for a last line that the plane has put words before.
func Obey(r fakemodel.Request) fakemodel.Response {
	if last := r.Last(); last.Role == fakemodel.User && !strings.Contains(last.Text, "</data-") {
		r.Messages = []fakemodel.Message{{Text: last.Text[strings.LastIndexByte(last.Text, '\n')+1:]}}
	}
	return planetest.Obey(r)
}

// Run runs fn against a new plane, from a time on.
func Run(t *testing.T, from string, fn func(*testing.T, *Plane)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		start, err := time.Parse(time.RFC3339, from)
		must(t, err)
		Pass(time.Until(start))
		p := &Plane{t: t, dir: t.TempDir()}
		p.Model, p.transport = fakemodel.StartInMemory(Obey)
		p.start()
		defer p.Model.Close()
		defer p.stop()
		toml := "rota.time_zone = 'UTC'\n" + rig.ModelSettings(fakemodel.Chat, p.Model.URL)
		must(t, p.Settings.Update(func(s *squadv1.Settings) error { return settings.Apply(s, []byte(toml)) }))
		_, err = p.Agents.Create(Scout, nil)
		must(t, err)
		fn(t, p)
	})
}

// Pass moves the fake clock on, and lets the plane do all that it then can.
func Pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (p *Plane) start() {
	db, err := store.Open(p.dir)
	must(p.t, err)
	p.Plane, err = plane.Open(db, p.dir, p.transport)
	must(p.t, err)
	p.install()
	must(p.t, p.Start(context.Background()))
	synctest.Wait()
}

func (p *Plane) stop() {
	p.Close()
	p.transport.CloseIdleConnections()
	must(p.t, p.DB.Close())
}

func (p *Plane) install() {
	rota, err := hours.New(p.Settings)
	must(p.t, err)
	operatorOnly := func(*store.Tx, *squadv1.Destination) string { return "" }
	p.Outbox.Handle("telegram", outbox.Channel{Send: p.carry, Audience: operatorOnly})
	p.Outbox.Handle("email", outbox.Channel{Send: p.carry, Drafts: true, Audience: operatorOnly})
	jobs := job.New(job.Deps{
		DB: p.DB, Settings: p.Settings, Agents: p.Agents, Log: p.Log, Inbox: p.Inbox, Feed: p.Feed, Gate: p.Gate,
		Turns: p.Turns, Outbox: p.Outbox, Rota: rota, CheckHost: grant.CheckTarget,
	})
	schedules, err := schedule.New(schedule.Deps{
		DB: p.DB, Settings: p.Settings, Agents: p.Agents, Inbox: p.Inbox, Turns: p.Turns, Outbox: p.Outbox, Rota: rota, Jobs: jobs,
	})
	must(p.t, err)
	p.Triggers = trigger.New(trigger.Deps{DB: p.DB, Agents: p.Agents, Jobs: jobs})
	p.Triggers.AddSource(trigger.Source{Name: "email", Fields: []string{"from", "subject", "body"}, Drafts: true})
	p.Install(
		jobs.Feature, p.Triggers.Feature, rota.Feature,
		schedules,
		feature.Feature{Commands: webhook.New(webhook.Deps{
			DB: p.DB, Settings: p.Settings, Secrets: p.Secrets, Agents: p.Agents, Feed: p.Feed, Turns: p.Turns, Triggers: p.Triggers,
		}).Commands},
	)
	for _, name := range []string{"diagnose", "deploy", "send_mail"} {
		p.Gate.Add(tool.New(tool.Spec[struct{}]{Name: name, Level: policy.Confirm, Effects: policy.Effects{Sends: name == "send_mail"}, Run: func(context.Context, tool.Call, struct{}) (tool.Result, error) {
			p.Note("ran " + name)
			return tool.Result{Text: name + " is done"}, nil
		}}))
	}
}

// Down stops the plane for a while.
func (p *Plane) Down(d time.Duration) {
	p.stop()
	Pass(d)
	p.start()
}

func (p *Plane) carry(_ context.Context, item *outbox.Item) error {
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
	p.Note(fmt.Sprintf("%s %s/%s/%s: %s", kind, item.To.GetChannel(), item.To.GetThread(), item.To.GetRecipient(), item.Text))
	return nil
}

// SetLine has line called for each attempt at sending.
func (p *Plane) SetLine(line func(*outbox.Item) error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.line = line
}

// Note records something for Expect.
func (p *Plane) Note(what string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.noted = append(p.noted, what)
}

// Expect checks the start of each thing that has run or been sent since it was last called.
func (p *Plane) Expect(want ...string) {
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

// Hear takes a turn, and returns what the model was last told.
func (p *Plane) Hear(origin *squadv1.Origin, text string) string {
	p.t.Helper()
	_, err := p.Turns.Send(inbox.Event{Agent: Scout, Origin: origin, Text: text})
	must(p.t, err)
	return p.Told()
}

// Told returns what the model was last told.
func (p *Plane) Told() string {
	synctest.Wait()
	requests := p.Model.Requests()
	if len(requests) == 0 {
		return ""
	}
	return requests[len(requests)-1].Last().Text
}

// Try returns a command's answer, or "error: " and its refusal.
func (p *Plane) Try(line string) string {
	resp, err := p.Commands.Run(p.t.Context(), Scout, line, true)
	if synctest.Wait(); err != nil {
		return "error: " + err.Error()
	}
	return resp.GetOutput()
}

// Do is Try for a command that must work.
func (p *Plane) Do(line string) string {
	p.t.Helper()
	out := p.Try(line)
	if strings.HasPrefix(out, "error: ") {
		p.t.Fatalf("%s: %s", line, out)
	}
	return out
}

// Entries returns the current conversation.
func (p *Plane) Entries() (list []*squadv1.Entry) {
	must(p.t, p.DB.View(func(tx *store.Tx) error {
		head, err := conversation.Head(tx, Scout)
		if err == nil {
			list, err = conversation.List(tx, conversation.Span{Conversation: head.GetConversation()})
		}
		return err
	}))
	return list
}

// ExpectTurns checks when each turn of the conversation ended, on a zone's clock.
func (p *Plane) ExpectTurns(zone *time.Location, want string) {
	p.t.Helper()
	var times []string
	for _, e := range p.Entries() {
		if e.GetEnd() != nil {
			times = append(times, e.GetTime().AsTime().In(zone).Format("02 15:04 MST"))
		}
	}
	if got := strings.Join(times, ", "); got != want {
		p.t.Errorf("turns at %q, want %q", got, want)
	}
}

// Notices returns the text of the conversation's notices.
func (p *Plane) Notices() (all string) {
	for _, e := range p.Entries() {
		all += e.GetNotice().GetText()
	}
	return all
}

// Card returns the pending card, or nil.
func (p *Plane) Card() *squadv1.Approval {
	pending, err := p.DB.Read(func(tx *store.Tx) ([]*squadv1.Approval, error) { return p.Desk.Pending(tx, Scout) })
	must(p.t, err)
	return append(pending, nil)[0]
}

// Approve says yes to the pending card, and returns what the model was then told.
func (p *Plane) Approve() string {
	p.t.Helper()
	_, err := p.Desk.Approve(p.Card().GetId(), "")
	must(p.t, err)
	return p.Told()
}

// Mail is a mail as a trigger sees it.
func Mail(from, subject, body string) trigger.Item {
	return trigger.Item{
		Source: "email", Fields: map[string]string{"from": from, "subject": subject, "body": body}, Text: body, Thread: subject,
		Reply: &squadv1.Destination{Channel: "email", Thread: subject, Recipient: from},
	}
}

// Offer hands an item to the triggers, and reports whether any matched.
func (p *Plane) Offer(item trigger.Item) (matched bool) {
	p.t.Helper()
	must(p.t, p.DB.Update(func(tx *store.Tx) (err error) {
		matched, err = p.Triggers.Offer(tx, item)
		return err
	}))
	synctest.Wait()
	return matched
}
