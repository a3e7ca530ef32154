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

func (c *Crew) spawnTool() *tool.Tool {
	return tool.New(tool.Spec[spawnArgs]{
		Name: "spawn_agent", Effects: policy.Effects{Reads: policy.Workspace}, Run: c.spawn, Resume: c.spawn,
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
func (c *Crew) spawn(ctx context.Context, call tool.Call, a spawnArgs) (tool.Result, error) {
	s, err := c.read(call.Agent)
	if err != nil {
		return tool.Result{}, err
	}
	name := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(a.Name)), s.Lead+"-")
	w, _ := s.find(s.Lead + "-" + name)
	// What kept an earlier call from starting it can also have kept it from being removed.
	if w != nil && w.State == starting && w.Call != call.ID {
		if err := c.remove(ctx, w.Agent); err != nil {
			return tool.Result{}, err
		}
		return c.spawn(ctx, call, a)
	}
	if w == nil {
		w, err = c.enlist(ctx, call, s, name, a)
	} else if w.Call != call.ID {
		err = fault.Exists.New("you already have a worker called %s; give it more work with message_agent, or pick another name", w.Agent)
	}
	if err != nil {
		return tool.Result{}, err
	}
	if w.State == starting {
		if err = c.checkoutOf(s).send(ctx, w.Base, "", c.cloneOf(w), "furnish", leadRef, w.branch()); err == nil {
			err = c.instruct(call, w, w.Base, a.Brief, "")
		}
	}
	if err != nil {
		if !suspended(ctx) {
			err = errors.Join(fmt.Errorf("%s could not be started: %w", w.Agent, err), c.remove(ctx, w.Agent))
		}
		return tool.Result{}, err
	}
	return tool.Result{Text: fmt.Sprintf("%s has begun, from %s. You will be woken when its turn ends.", w.Agent, short(w.Base)), Later: true}, nil
}

func (c *Crew) enlist(ctx context.Context, call tool.Call, s *squad, name string, a spawnArgs) (*worker, error) {
	now := c.Settings.Current()
	w := &worker{Agent: s.Lead + "-" + name, Name: name, Role: cmp.Or(strings.ToLower(strings.TrimSpace(a.Role)), defaultRole), State: starting, Call: call.ID}
	switch most := c.settings(s.Lead).GetMaxWorkers(); {
	case !slices.Contains(workerRoles(now), w.Role):
		return nil, fault.Invalid.New("there is no role called %.40q; %s", w.Role, show.Hint(w.Role, workerRoles(now)))
	case "refs/remotes/"+w.branch() == leadRef:
		return nil, fault.Invalid.New("%s is where a worker finds your head; pick another name", w.branch())
	case s.Round.Spawned >= most:
		return nil, fault.Exhausted.New("this round has had its %d workers (squad.max_workers); give the work to one that you have with message_agent, or do it yourself", most)
	}
	err := checkWords("brief", a.Brief)
	if err == nil {
		w.Base, err = c.checkoutOf(s).commit(ctx, "tip", s.Round.Branch, "no")
	}
	if err != nil {
		return nil, err
	}
	lead := now.GetAgents()[s.Lead]
	own := &squadv1.AgentSettings{Sandbox: proto.CloneOf(lead.GetSandbox())}
	if model := cmp.Or(now.GetRoles()[w.Role].GetModel(), lead.GetModel()); model != "" {
		own.Model = &model
	}
	_, err = c.Agents.CreateWorker(w.Agent, s.Lead, own, func(tx *store.Tx) error {
		return c.edit(tx, s.Lead, func(s *squad) error {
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
func (c *Crew) instruct(call tool.Call, w *worker, head, words, remark string) error {
	return c.changeWorker(call.Agent, w.Agent, func(tx *store.Tx, s *squad, w *worker) error {
		// Its report goes where the latest message's turn answers, and would take the earlier work with it.
		if call.Audience() != "" && w.State == working && c.Outbox.Audience(tx, &squadv1.Origin{Terms: w.Later.Proto}) != call.Audience() {
			return fault.Refused.New("%s is at work on something from outside this thread; wait until it has reported", w.Agent)
		}
		if w.State != working {
			w.Commit = ""
			if err := reports.Delete(tx, store.Name(w.Agent)); err != nil {
				return err
			}
		}
		w.State, w.Base, w.Call, w.Later = working, head, call.ID, store.Wrap(c.Outbox.Later(call.Turn))
		s.moved()
		// Nobody else can speak to a worker that the operator took down with `squad rm`.
		if err := cmp.Or(c.Agents.Reactivate(tx, w.Agent), c.withdraw(tx, s, w)); err != nil {
			return err
		}
		_, err := c.Turns.Deliver(tx, inbox.Event{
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

func (c *Crew) messageTool() *tool.Tool {
	return tool.New(tool.Spec[messageArgs]{
		Name: "message_agent", Effects: policy.Effects{Reads: policy.Workspace}, Run: c.message, Resume: c.message,
		Description: "Give a worker changes to make, an answer or more work. Your last commit goes with it, as squad/head, for the worker to merge. One that is in a turn reads it afterwards; stop_agent first if it cannot wait.",
		Summary:     func(a messageArgs) string { return a.Name + ": " + a.Message },
	})
}

func (c *Crew) message(ctx context.Context, call tool.Call, a messageArgs) (tool.Result, error) {
	s, w, err := c.readWorker(call.Agent, a.Name)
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
	head, err := c.checkoutOf(s).commit(ctx, "branch_tip", s.Round.Branch)
	remark := ""
	if err == nil && head != w.Base {
		remark = fmt.Sprintf("your orchestrator's head has moved to %s, which you now have as squad/head", short(head))
		err = c.checkoutOf(s).send(ctx, head, w.Base, c.cloneOf(w), "unpack", leadRef)
	}
	if err == nil {
		err = c.instruct(call, w, head, a.Message, remark)
	}
	if err != nil {
		return tool.Result{}, err
	}
	return sent, nil
}
