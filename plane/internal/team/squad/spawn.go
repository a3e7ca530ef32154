package squad

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// maxWords bounds a brief, a message and a worker's report.
const maxWords = 64 << 10

type spawnArgs struct {
	Name  string `json:"name" jsonschema:"A short word for its part, such as api or docs"`
	Brief string `json:"brief" jsonschema:"All that it needs to know"`
	Role  string `json:"role,omitempty" jsonschema:"Default builder"`
}

func (m *manager) spawnTool() *tool.Tool {
	return tool.New(tool.Spec[spawnArgs]{
		Name: "spawn_agent", Effects: changesWorkers, Run: m.spawn, Resume: m.spawn,
		Description: "Start a worker in a container of its own, on a clone of your last commit. It returns once the worker has begun; you are woken when its turn ends.",
		Summary: func(a spawnArgs) string {
			return fmt.Sprintf("%s (%s): %s", a.Name, cmp.Or(a.Role, defaultRole), a.Brief)
		},
	})
}

func checkWords(what, words string) error {
	if strings.TrimSpace(words) == "" || len(words) > maxWords {
		return fault.Invalid.New("the %s must say something, in at most 64 KiB", what)
	}
	return nil
}

// spawn makes the agent, then its clone, then gives it the brief. After a restart it goes on from
// the last of those that was committed.
func (m *manager) spawn(ctx context.Context, call tool.Call, a spawnArgs) (tool.Result, error) {
	s, err := m.read(call.Agent)
	if err != nil {
		return tool.Result{}, err
	}
	name := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(a.Name)), s.Lead+"-")
	w, _ := s.find(s.Lead + "-" + name)
	// An earlier call failed to start this worker, and then to remove it.
	if w != nil && w.State == starting && w.Call != call.ID {
		if err := m.remove(ctx, w.Agent); err != nil {
			return tool.Result{}, err
		}
		return m.spawn(ctx, call, a)
	}
	if w == nil {
		w, err = m.enlist(ctx, call, s, name, a)
	} else if w.Call != call.ID {
		err = fault.Exists.New("you already have a worker called %s; give it more work with message_agent, or pick another name", w.Agent)
	}
	if err != nil {
		return tool.Result{}, err
	}
	if w.State == starting {
		if err = m.checkoutOf(s).send(ctx, w.Base, "", m.cloneOf(w), "init_clone", leadRef, w.branch()); err == nil {
			err = m.instruct(call, w, w.Base, a.Brief, "")
		}
	}
	if err != nil {
		if !suspended(ctx) {
			err = errors.Join(fmt.Errorf("%s could not be started: %w", w.Agent, err), m.remove(ctx, w.Agent))
		}
		return tool.Result{}, err
	}
	return tool.Result{Text: fmt.Sprintf("%s has begun, from %s. You will be woken when its turn ends.", w.Agent, short(w.Base)), Later: true}, nil
}

func (m *manager) enlist(ctx context.Context, call tool.Call, s *squad, name string, a spawnArgs) (*worker, error) {
	now := m.Settings.Current()
	w := &worker{Agent: s.Lead + "-" + name, Name: name, Role: cmp.Or(strings.ToLower(strings.TrimSpace(a.Role)), defaultRole), State: starting, Call: call.ID}
	switch most := m.settings(s.Lead).GetMaxWorkers(); {
	case !slices.Contains(workerRoles(now), w.Role):
		return nil, fault.Invalid.New("there is no role called %.40q; %s", w.Role, show.Hint(w.Role, workerRoles(now)))
	case "refs/remotes/"+w.branch() == leadRef:
		return nil, fault.Invalid.New("%s is where a worker finds your head; pick another name", w.branch())
	case s.Round.Spawned >= most:
		return nil, fault.Exhausted.New("this round has had its %d workers (squad.max_workers); give the work to one that you have with message_agent, or do it yourself", most)
	}
	err := checkWords("brief", a.Brief)
	if err == nil {
		w.Base, err = m.checkoutOf(s).commit(ctx, "tip", s.Round.Branch, "no")
	}
	if err != nil {
		return nil, err
	}
	lead := now.GetAgents()[s.Lead]
	own := &squadv1.AgentSettings{Sandbox: proto.CloneOf(lead.GetSandbox())}
	if model := cmp.Or(now.GetRoles()[w.Role].GetModel(), lead.GetModel()); model != "" {
		own.Model = &model
	}
	_, err = m.Agents.CreateWorker(w.Agent, s.Lead, own, func(tx *store.Tx) error {
		return m.edit(tx, s.Lead, func(s *squad) error {
			s.Workers, s.Round.Spawned = append(s.Workers, w), s.Round.Spawned+1
			return nil
		})
	})
	if errors.Is(err, fault.Exists) {
		err = fault.Exists.New("another agent is called %s; pick another name", w.Agent)
	}
	return w, err
}

// instruct gives a worker words to act on, once it has the orchestrator's head.
func (m *manager) instruct(call tool.Call, w *worker, head, words, remark string) error {
	return m.changeWorker(call.Agent, w.Agent, func(tx *store.Tx, s *squad, w *worker) error {
		// A report goes to the audience of the latest message, which must not get the worker's earlier
		// work.
		if call.Audience() != "" && w.State == working && m.Outbox.Audience(tx, &squadv1.Origin{Terms: w.Later.Proto}) != call.Audience() {
			return fault.Refused.New("%s is at work on something from outside this thread; wait until it has reported", w.Agent)
		}
		if w.State != working {
			w.Commit = ""
			if err := reports.Delete(tx, store.Name(w.Agent)); err != nil {
				return err
			}
		}
		w.State, w.Base, w.Call, w.Later = working, head, call.ID, store.Wrap(m.Outbox.Later(call.Turn))
		s.moved()
		// Only its orchestrator can wake a worker that the operator removed with `squad rm`.
		if err := cmp.Or(m.Agents.Reactivate(tx, w.Agent), m.withdraw(tx, s, w)); err != nil {
			return err
		}
		_, err := m.Turns.Deliver(tx, inbox.Event{
			Agent: w.Agent, Text: words, Remark: remark,
			Origin: &squadv1.Origin{Channel: orderChannel(s), Sender: s.Lead, Trust: squadv1.Trust_TRUST_ORCHESTRATOR, Audience: call.Audience()},
		})
		return err
	})
}

type messageArgs struct {
	Name    string `json:"name"`
	Message string `json:"message"`
}

func (m *manager) messageTool() *tool.Tool {
	return tool.New(tool.Spec[messageArgs]{
		Name: "message_agent", Effects: policy.Effects{Reads: policy.Workspace}, Run: m.message, Resume: m.message,
		Description: "Give a worker changes to make, an answer or more work. Your last commit goes with it, as squad/head, for the worker to merge. One that is in a turn reads it afterwards; stop_agent first if it cannot wait.",
		Summary:     func(a messageArgs) string { return a.Name + ": " + a.Message },
	})
}

func (m *manager) message(ctx context.Context, call tool.Call, a messageArgs) (tool.Result, error) {
	s, w, err := m.readWorker(call.Agent, a.Name)
	if err = cmp.Or(err, checkWords("message", a.Message)); err != nil {
		return tool.Result{}, err
	}
	if w.State == starting {
		return tool.Result{}, fault.Precondition.New("%s never began, and has no clone; call spawn_agent for it again", w.Agent)
	}
	sent := tool.Result{Text: w.Agent + " has the message. You will be woken when its turn ends.", Later: true}
	if w.Call == call.ID {
		return sent, nil
	}
	head, err := m.checkoutOf(s).commit(ctx, "branch_tip", s.Round.Branch)
	remark := ""
	if err == nil && head != w.Base {
		remark = fmt.Sprintf("your orchestrator's head has moved to %s, which you now have as squad/head", short(head))
		err = m.checkoutOf(s).send(ctx, head, w.Base, m.cloneOf(w), "unpack", leadRef)
	}
	if err == nil {
		err = m.instruct(call, w, head, a.Message, remark)
	}
	if err != nil {
		return tool.Result{}, err
	}
	return sent, nil
}
