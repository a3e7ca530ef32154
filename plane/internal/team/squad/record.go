package squad

import (
	"fmt"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	starting = squadv1.WorkerState_WORKER_STATE_STARTING
	working  = squadv1.WorkerState_WORKER_STATE_WORKING
	inReview = squadv1.WorkerState_WORKER_STATE_REVIEW
	conflict = squadv1.WorkerState_WORKER_STATE_CONFLICT
	ended    = squadv1.WorkerState_WORKER_STATE_ENDED
	merged   = squadv1.WorkerState_WORKER_STATE_MERGED
)

var (
	squads = store.JSON[squad]("squads") // by orchestrator
	// reports have their own table, because a squad's record is rewritten at every paid call.
	reports = store.JSON[string]("squad_reports") // by worker: how its last turn ended, in its words
)

type squad struct {
	Lead string `json:"lead"`
	// Repo and Base are empty for a local folder. Dir is the checkout, within the workspace.
	Repo string `json:"repo,omitempty"`
	Base string `json:"base,omitempty"`
	Dir  string `json:"dir"`

	Round    round     `json:"round"`
	Workers  []*worker `json:"workers"`
	Proposed string    `json:"proposed,omitempty"`
	Micros   int64     `json:"micros"`

	// Reminded says that the orchestrator was reminded, and nothing has moved since.
	Reminded bool   `json:"reminded,omitempty"`
	Stalled  string `json:"stalled,omitempty"`
}

type round struct {
	Number  uint32 `json:"number"`
	Branch  string `json:"branch"`
	Spawned int64  `json:"spawned"`
	Micros  int64  `json:"micros"`
	// Owed says that work was merged after the last delivery.
	Owed      bool   `json:"owed,omitempty"`
	Delivered string `json:"delivered,omitempty"`
	Pull      int    `json:"pull,omitempty"`
	PullURL   string `json:"pull_url,omitempty"`
	// Heard has the ids of the pull request's comments that the orchestrator has been given.
	Heard []string `json:"heard,omitempty"`
}

type worker struct {
	size
	Agent  string              `json:"agent"`
	Name   string              `json:"name"`
	Role   string              `json:"role"`
	State  squadv1.WorkerState `json:"state"`
	Micros int64               `json:"micros"`
	SetUp  bool                `json:"set_up,omitempty"`
	// Base is the orchestrator's head as the worker last got it.
	Base string `json:"base"`
	// Commit is what it offers, and Reviewed what the orchestrator was last shown.
	Commit   string `json:"commit,omitempty"`
	Reviewed string `json:"reviewed,omitempty"`
	// Call is the id of the call that last gave it work, which is not repeated after a restart.
	Call string `json:"call"`
	// Later is the terms of the turn that its report will start: the restrictions and destination of
	// the orchestrator's turn that last gave it work.
	Later store.Message[*squadv1.Terms] `json:"later,omitzero"`
}

func (w *worker) branch() string { return "squad/" + w.Name }
func (w *worker) busy() bool     { return w.State == starting || w.State == working }
func (w *worker) waiting() bool  { return !w.busy() && w.State != merged }

// find takes a worker's own name, or its agent's.
func (s *squad) find(name string) (*worker, error) {
	name = strings.ToLower(strings.TrimSpace(name))
	for _, called := range []func(*worker) bool{func(w *worker) bool { return w.Agent == name }, func(w *worker) bool { return w.Name == name }} {
		if i := slices.IndexFunc(s.Workers, called); i >= 0 {
			return s.Workers[i], nil
		}
	}
	if len(s.Workers) == 0 {
		return nil, fault.NotFound.New("%s has no workers", s.Lead)
	}
	return nil, fault.NotFound.New("%s has no worker called %.64q; %s", s.Lead, name, show.Hint(name, s.names(func(*worker) bool { return true })))
}

func (s *squad) names(which func(*worker) bool) (names []string) {
	for _, w := range s.Workers {
		if which(w) {
			names = append(names, w.Agent)
		}
	}
	return names
}

// owes says what is waiting for the orchestrator, or is "".
func (s *squad) owes() string {
	if waiting := s.names((*worker).waiting); len(waiting) > 0 {
		return fmt.Sprintf("%s has not answered %s", s.Lead, strings.Join(waiting, ", "))
	}
	// No spawn is under way between turns, so a worker that is still starting is stuck.
	if stuck := s.names(func(w *worker) bool { return w.State == starting }); len(stuck) > 0 {
		return fmt.Sprintf("%s could not start %s, and has to spawn again or dismiss", s.Lead, strings.Join(stuck, ", "))
	}
	if s.Round.Owed && !slices.ContainsFunc(s.Workers, (*worker).busy) {
		return s.Lead + " has merged work that has not gone through open_pull_request"
	}
	return ""
}

// moved records progress, after which the orchestrator can be reminded again.
func (s *squad) moved() { s.Reminded, s.Stalled = false, "" }

func (s *squad) board() *squadv1.Squad {
	board := &squadv1.Squad{
		Repo: s.Repo, Base: s.Base, Round: s.Round.Number, Branch: s.Round.Branch, Delivered: s.Round.Delivered, PullUrl: s.Round.PullURL,
		ProposedCheck: s.Proposed, RoundMicros: s.Round.Micros, LifetimeMicros: s.Micros, Stalled: s.Stalled,
	}
	for _, w := range s.Workers {
		board.Workers = append(board.Workers, &squadv1.Worker{
			Agent: w.Agent, Role: w.Role, Branch: w.branch(), State: w.State, Commit: w.Commit,
			Files: w.Files, Insertions: w.Insertions, Deletions: w.Deletions, CostMicros: w.Micros,
		})
	}
	return board
}

func load(tx *store.Tx, lead string) (*squad, error) {
	s, err := squads.Get(tx, store.Name(lead))
	if s == nil && err == nil {
		err = fault.Precondition.New("%s leads no squad; start one with /squad start", lead)
	}
	return s, err
}

func (m *manager) read(lead string) (*squad, error) {
	return m.DB.Read(func(tx *store.Tx) (*squad, error) { return load(tx, lead) })
}

func (m *manager) readWorker(lead, name string) (*squad, *worker, error) {
	s, err := m.read(lead)
	if err != nil {
		return nil, nil, err
	}
	w, err := s.find(name)
	return s, w, err
}

func (m *manager) publishBoard(lead string, board *squadv1.Squad) {
	m.Agents.Set(lead, func(a *squadv1.Agent) { a.Squad = board })
}

func (m *manager) save(tx *store.Tx, s *squad) error {
	board := s.board()
	tx.OnCommit(func() { m.publishBoard(s.Lead, board) })
	return squads.Put(tx, store.Name(s.Lead), s)
}

// edit reads a squad in tx, changes it and saves it. Its workers change it too, so a copy that was
// read earlier must never be saved.
func (m *manager) edit(tx *store.Tx, lead string, fn func(*squad) error) error {
	s, err := load(tx, lead)
	if err == nil {
		err = fn(s)
	}
	if err != nil {
		return err
	}
	return m.save(tx, s)
}

func (m *manager) editWorker(tx *store.Tx, lead, name string, fn func(*squad, *worker) error) error {
	return m.edit(tx, lead, func(s *squad) error {
		w, err := s.find(name)
		if err != nil {
			return err
		}
		return fn(s, w)
	})
}

// change is edit in a commit of its own.
func (m *manager) change(lead string, fn func(*store.Tx, *squad) error) error {
	return m.DB.Update(func(tx *store.Tx) error {
		return m.edit(tx, lead, func(s *squad) error { return fn(tx, s) })
	})
}

// update is change for an edit that cannot fail.
func (m *manager) update(lead string, fn func(*squad)) error {
	return m.change(lead, func(_ *store.Tx, s *squad) error { fn(s); return nil })
}

func (m *manager) updateWorker(lead, name string, fn func(*worker)) error {
	return m.changeWorker(lead, name, func(_ *store.Tx, _ *squad, w *worker) error { fn(w); return nil })
}

func (m *manager) changeWorker(lead, name string, fn func(*store.Tx, *squad, *worker) error) error {
	return m.DB.Update(func(tx *store.Tx) error {
		return m.editWorker(tx, lead, name, func(s *squad, w *worker) error { return fn(tx, s, w) })
	})
}
