package plane

import (
	"context"
	"slices"
	"time"

	"github.com/squadplane/squad/plane/internal/admin/history"
	"github.com/squadplane/squad/plane/internal/admin/info"
	"github.com/squadplane/squad/plane/internal/admin/server"
	"github.com/squadplane/squad/plane/internal/admin/standby"
	"github.com/squadplane/squad/plane/internal/automation/job"
	"github.com/squadplane/squad/plane/internal/automation/trigger"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/channel/mail"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/dialer"
	"github.com/squadplane/squad/plane/internal/core/doctor"
	"github.com/squadplane/squad/plane/internal/core/sandboxes"
	"github.com/squadplane/squad/plane/internal/fleet/hosts"
	"github.com/squadplane/squad/plane/internal/loop/outbox"
	"github.com/squadplane/squad/plane/internal/loop/turn"
	"github.com/squadplane/squad/plane/internal/model/llm"
	"github.com/squadplane/squad/plane/internal/reach/grant"
	"github.com/squadplane/squad/plane/internal/reach/repo"
	"github.com/squadplane/squad/plane/internal/tools/builtin"
	"github.com/squadplane/squad/plane/internal/tools/levels"
	"github.com/squadplane/squad/plane/internal/workspace/localdir"
	"github.com/squadplane/squad/plane/internal/workspace/shell"
	"github.com/squadplane/squad/plane/internal/workspace/soul"
	"github.com/squadplane/squad/sandbox"
)

// wiring is the sockets that features plug into. No feature sees it: each is handed just the parts
// that it needs.
type wiring struct {
	dir      string
	turns    *turn.Runner
	boxes    *sandboxes.Boxes
	outbound *dialer.Network
	grants   *grant.Grants
	repos    *repo.Repos
	folders  *localdir.Service
	commands *command.Table
	board    *info.Board
	status   *server.Status
	outbox   *outbox.Outbox
	jobs     *job.Runner
	triggers *trigger.Triggers
	mail     *mail.Tools
	hosts    *hosts.Fleet
	hold     *standby.Hold
	doctor   *doctor.Doctor
	services []server.Service
	// loops run until their context ends. In a held plane they start at its release.
	loops []func(context.Context)
	// closers run last to first, once no turn is running.
	closers []func()
	// restart has the plane stop and start again.
	restart func()
}

// wire builds every feature and plugs it in. It starts nothing. The order in which tools, prompt
// sections and commands are added is the order in which they are shown.
func wire(db *store.DB, dir string, runtime sandbox.Runtime) (*wiring, error) {
	deps, err := turn.OpenDeps(db, dir)
	if err != nil {
		return nil, err
	}
	w := &wiring{dir: dir, commands: command.NewTable(db, deps.Log)}
	w.plugLoop(deps, runtime)
	if w.grants, err = grant.New(w.turns, w.outbound); err != nil {
		return nil, err
	}
	for _, plug := range w.plugs() {
		if err := plug(); err != nil {
			return nil, err
		}
	}
	past := history.New(w.turns, w.boxes.RemoveAll)
	w.commands.Add(past.Commands()...)
	w.commands.Add(command.Delete(deps.Agents))
	w.services, w.loops = append(w.services, past), append(w.loops, past.Run)
	deps.Gate.Add(w.board.Tool(), w.commands.Tool())
	return w, nil
}

// plugLoop joins the loop to models and sandboxes.
func (w *wiring) plugLoop(deps turn.Deps, runtime sandbox.Runtime) {
	cfg, agents := deps.Settings, deps.Agents
	w.boxes = sandboxes.New(runtime, cfg, agents, deps.Feed, func(name, line string) { w.turns.Progress(name, line) })
	w.outbound = deps.Network
	w.turns = turn.New(deps, llm.NewClient(w.outbound.Configured()), w.boxes.Spill)
	// The sandbox starts while the model is being asked.
	w.turns.Hook(turn.Hook{Begin: func(t turn.Info) func() { return w.boxes.Box(t.Agent).Hold() }})
	soul := soul.New(w.turns, w.boxes.ReadGlob)
	deps.Gate.Add(builtin.Tools(w.boxes)...)

	w.board = info.New(w.turns, w.dir)
	w.board.Add(info.Fact{Label: "sandbox", Tell: w.boxes.Describe})
	w.commands.Add(deps.Meter.Command())
	w.commands.Add(deps.Models.Commands()...)
	w.commands.Add(levels.Commands(deps.Gate, cfg)...)
	w.commands.Add(w.board.Command())

	w.status = &server.Status{
		PlaneID: deps.DB.PlaneID(), StateDir: w.dir, Started: time.Now(),
		Checks: []func(context.Context) error{w.boxes.Problem, func(context.Context) error { return deps.Models.Problem() }},
	}
	w.services = []server.Service{
		w.status, cfg, deps.Secrets, agents, deps.Feed, deps.Models, deps.Desk, w.turns,
		command.Service{Table: w.commands, Agents: agents}, shell.New(w.boxes, agents, soul),
	}
	w.plugDoctor()
	w.loops = append(w.loops, w.boxes.Run, deps.Meter.Run)
	w.closers = append(w.closers, w.boxes.Close, w.outbound.Close)
}

func (w *wiring) close() {
	w.turns.Desk.Close()
	w.turns.Close()
	for _, closer := range slices.Backward(w.closers) {
		closer()
	}
}
