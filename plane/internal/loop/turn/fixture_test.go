package turn_test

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
	"github.com/squadplane/squad/plane/internal/admin/history"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/workspace/soul"
	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
	"github.com/squadplane/squad/plane/planetest/rig"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/sandbox/files"
)

const scout = "scout"

var (
	must, contains, lacks = planetest.Must, planetest.Contains, planetest.Lacks
	say, call, sequence   = fakemodel.Say, fakemodel.Call, fakemodel.Sequence

	socket   = &squadv1.Origin{Channel: squadv1.SocketChannel, Trust: squadv1.Trust_TRUST_OPERATOR}
	paired   = &squadv1.Origin{Channel: "pager", Sender: "operator", Trust: squadv1.Trust_TRUST_OPERATOR}
	stranger = &squadv1.Origin{Channel: "letterbox", Sender: "someone", Trust: squadv1.Trust_TRUST_DATA}
)

// fixture is the loop on a fake clock, with the real store and model client, the strict model, one
// agent, and tools that only note what they are asked.
type fixture struct {
	*plane.Plane
	t         *testing.T
	dir       string
	model     *fakemodel.Server
	transport *http.Transport
	// overflows lets the model refuse requests.
	overflows bool

	mu    sync.Mutex
	ran   []string
	files map[string]string
}

// story runs fn against a new plane.
func story(t *testing.T, script fakemodel.Script, fn func(*testing.T, *fixture)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := &fixture{t: t, dir: t.TempDir(), files: map[string]string{}}
		p.model, p.transport = fakemodel.StartInMemory(script)
		p.start()
		defer func() {
			p.stop()
			p.model.Close()
			if refusals := p.model.Refusals(); len(refusals) > 0 && !p.overflows {
				t.Errorf("the model refused requests: %q", refusals)
			}
			// Timers that were left set must fire inside the bubble.
			time.Sleep(2 * time.Hour)
		}()
		p.configure(rig.ModelSettings(fakemodel.Chat, p.model.URL))
		_, err := p.Agents.Create(scout, nil)
		must(t, err)
		fn(t, p)
	})
}

func (p *fixture) start() {
	db, err := store.Open(p.dir)
	must(p.t, err)
	p.Plane, err = plane.Open(db, p.dir, p.transport)
	must(p.t, err)
	spill := func(_ context.Context, _, path string, data []byte) error {
		p.write(path, string(data))
		return nil
	}
	p.Install(
		feature.Feature{Hooks: feature.Hooks{Spill: spill}},
		soul.New(soul.Deps{DB: db, Agents: p.Agents, Log: p.Log, Feed: p.Feed, Desk: p.Desk, Read: p.readFiles}).Feature,
		history.New(history.Deps{
			DB: db, Settings: p.Settings, Agents: p.Agents, Log: p.Log, Feed: p.Feed, Meter: p.Meter, Turns: p.Turns,
			Remove: func(context.Context, string, string) error { return nil },
		}),
	)
	p.addTools()
	must(p.t, p.Start(context.Background()))
	synctest.Wait()
}

func (p *fixture) stop() {
	p.Close()
	p.transport.CloseIdleConnections()
	must(p.t, p.DB.Close())
}

func (p *fixture) restart() {
	p.stop()
	p.start()
}

type words struct {
	Text string `json:"text"`
	Path string `json:"path,omitempty"`
}

func (p *fixture) addTools() {
	add := func(spec tool.Spec[words], do func(context.Context, words) (string, error)) {
		spec.Run = func(ctx context.Context, _ tool.Call, a words) (tool.Result, error) {
			p.mu.Lock()
			p.ran = append(p.ran, spec.Name+" "+a.Text)
			p.mu.Unlock()
			out, err := do(ctx, a)
			return tool.Result{Text: out}, err
		}
		p.Gate.Add(tool.New(spec))
	}
	echo := func(_ context.Context, a words) (string, error) { return a.Text, nil }
	add(tool.Spec[words]{Name: "echo"}, echo)
	add(tool.Spec[words]{Name: "post", Level: policy.Confirm}, echo)
	add(tool.Spec[words]{Name: "launch", Level: policy.Manual}, echo)
	add(tool.Spec[words]{Name: "configure", Effects: policy.Effects{Configures: true}}, echo)
	add(tool.Spec[words]{Name: "peek", Level: policy.Supervised}, func(context.Context, words) (string, error) { return "the safe holds 42", nil })
	add(tool.Spec[words]{Name: "load"}, func(_ context.Context, a words) (string, error) { return p.read(a.Text), nil })
	add(tool.Spec[words]{Name: "save", Effects: policy.Effects{Writes: true}}, func(_ context.Context, a words) (string, error) {
		p.write(a.Path, a.Text)
		return "saved", nil
	})
	outlast := func(ctx context.Context, _ tool.Call, _ words) (tool.Result, error) {
		<-ctx.Done()
		return tool.Result{}, ctx.Err()
	}
	p.Gate.Add(tool.New(tool.Spec[words]{Name: "outlast", Run: outlast, Resume: outlast}))
	p.Gate.Add(tool.New(tool.Spec[words]{Name: "book", Run: func(context.Context, tool.Call, words) (tool.Result, error) {
		return tool.Result{Text: "booked", Later: true}, nil
	}}))
	add(tool.Spec[words]{Name: "hang"}, func(ctx context.Context, _ words) (string, error) {
		<-ctx.Done()
		return "", context.Cause(ctx)
	})
}

func use(name, text string) fakemodel.Response { return call(name, fmt.Sprintf(`{"text":%q}`, text)) }

func (p *fixture) write(path, content string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.files[path] = content
}

func (p *fixture) read(path string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.files[path]
}

func (p *fixture) readFiles(context.Context, string, []string, int) (found []files.File, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for path, content := range p.files {
		if strings.HasPrefix(path, ".self/") {
			found = append(found, files.File{Path: path, Data: []byte(content)})
		}
	}
	return found, nil
}

// expectRan checks every call that has run, as "tool text".
func (p *fixture) expectRan(want ...string) {
	p.t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if fmt.Sprintf("%q", p.ran) != fmt.Sprintf("%q", want) {
		p.t.Errorf("ran %q, want %q", p.ran, want)
	}
}

func (p *fixture) configure(toml string) {
	p.t.Helper()
	must(p.t, p.Settings.Update(func(s *squadv1.Settings) error { return settings.Apply(s, []byte(toml)) }))
	synctest.Wait()
}

// send delivers a message, and returns when the plane has done all that it can without time passing.
func (p *fixture) send(origin *squadv1.Origin, text string) {
	p.t.Helper()
	_, err := p.Turns.Send(inbox.Event{Agent: scout, Origin: origin, Text: text, Typed: origin.Instructs()})
	must(p.t, err)
	synctest.Wait()
}

// wake takes a turn as the operator, and returns its end.
func (p *fixture) wake(text string) *squadv1.TurnEnd {
	p.t.Helper()
	p.send(socket, text)
	return p.end()
}

// end waits out any retries, and returns how the last turn ended.
func (p *fixture) end() *squadv1.TurnEnd {
	p.t.Helper()
	for synctest.Wait(); p.activity() == squadv1.Activity_ACTIVITY_WORKING; synctest.Wait() {
		time.Sleep(time.Second)
	}
	p.expect(squadv1.Activity_ACTIVITY_IDLE)
	ends := pick(p, (*squadv1.Entry).GetEnd)
	return ends[len(ends)-1]
}

func (p *fixture) do(line string) string {
	p.t.Helper()
	resp, err := p.Commands.Run(p.t.Context(), scout, line, true)
	must(p.t, err)
	synctest.Wait()
	return resp.GetOutput()
}

func (p *fixture) activity() squadv1.Activity { return p.Agents.Get(scout).GetActivity() }

func (p *fixture) expect(want squadv1.Activity) {
	p.t.Helper()
	if got := p.activity(); got != want {
		p.t.Fatalf("%v, want %v; the log:\n%s", got, want, p.log())
	}
}

func (p *fixture) entries() []*squadv1.Entry {
	list, err := p.DB.Read(func(tx *store.Tx) ([]*squadv1.Entry, error) {
		head, err := conversation.Head(tx, scout)
		if err != nil {
			return nil, err
		}
		return conversation.List(tx, conversation.Span{Conversation: head.GetConversation()})
	})
	must(p.t, err)
	return list
}

func (p *fixture) log() string { return fmt.Sprint(p.entries()) }

// pick returns the entries of one kind.
func pick[T any](p *fixture, body func(*squadv1.Entry) *T) (list []*T) {
	for _, e := range p.entries() {
		if b := body(e); b != nil {
			list = append(list, b)
		}
	}
	return list
}

func (p *fixture) last() fakemodel.Request {
	requests := p.model.Requests()
	return requests[len(requests)-1]
}

// heard is all of the history that the model was last sent.
func (p *fixture) heard() string {
	var texts []string
	for _, m := range p.last().Messages {
		texts = append(texts, m.Text)
	}
	return strings.Join(texts, "\n")
}

func (p *fixture) expectRequests(want int) {
	p.t.Helper()
	if got := len(p.model.Requests()); got != want {
		p.t.Errorf("the model had %d requests, want %d", got, want)
	}
}

func (p *fixture) cards() []*squadv1.Approval {
	list, err := p.DB.Read(func(tx *store.Tx) ([]*squadv1.Approval, error) { return p.Desk.Pending(tx, scout) })
	must(p.t, err)
	return list
}

func (p *fixture) card() *squadv1.Approval {
	p.t.Helper()
	list := p.cards()
	if len(list) != 1 {
		p.t.Fatalf("%d cards, want 1; the log:\n%s", len(list), p.log())
	}
	return list[0]
}

func (p *fixture) approve(arguments string) {
	p.t.Helper()
	_, err := p.Desk.Approve(p.card().GetId(), arguments)
	must(p.t, err)
	synctest.Wait()
}

func (p *fixture) deny(reason string) {
	p.t.Helper()
	_, err := p.Desk.Refuse(p.card().GetId(), reason)
	must(p.t, err)
	synctest.Wait()
}
