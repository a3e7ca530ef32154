package show

import (
	"fmt"
	"slices"
	"strings"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Round words a squad's round: "round 2: lead/round-2 → main".
func Round(s *squadv1.Squad) string {
	return strings.TrimSuffix(fmt.Sprintf("round %d: %s → %s", s.GetRound(), s.GetBranch(), s.GetBase()), " → ")
}

// SquadCost words what a round has cost, and the squad's whole life.
func SquadCost(s *squadv1.Squad) string {
	return fmt.Sprintf("round %s · lifetime %s", Dollars(s.GetRoundMicros()), Dollars(s.GetLifetimeMicros()))
}

// Change words the size of a worker's committed work: "2 files +40 -3".
func Change(w *squadv1.Worker) string {
	switch w.GetFiles() {
	case 0:
		return "-"
	case 1:
		return fmt.Sprintf("1 file +%d -%d", w.GetInsertions(), w.GetDeletions())
	}
	return fmt.Sprintf("%d files +%d -%d", w.GetFiles(), w.GetInsertions(), w.GetDeletions())
}

// Waiting says whom a worker is waiting for, and whether that is the operator. a is the worker's agent.
func Waiting(w *squadv1.Worker, a *squadv1.Agent) (words string, onOperator bool) {
	switch {
	case a.GetActivity() == squadv1.Activity_ACTIVITY_BLOCKED:
		return "waits for you", true
	case a.GetActivity() == squadv1.Activity_ACTIVITY_PAUSED:
		return "paused: waits for money", false
	}
	switch lead := a.GetOrchestrator(); w.GetState() {
	case squadv1.WorkerState_WORKER_STATE_STARTING:
		return "starting", false
	case squadv1.WorkerState_WORKER_STATE_REVIEW:
		return "waits for " + lead + " to review", false
	case squadv1.WorkerState_WORKER_STATE_CONFLICT:
		return "conflict: waits for " + lead, false
	case squadv1.WorkerState_WORKER_STATE_ENDED:
		return "ended: waits for " + lead, false
	case squadv1.WorkerState_WORKER_STATE_MERGED:
		return "merged", false
	}
	return "working", false
}

// Stalled describes what an idle orchestrator has left undone, if anything. A busy worker wakes the
// orchestrator when it finishes; with none busy, only the operator can.
func Stalled(lead *squadv1.Agent) (words string, onOperator bool) {
	s := lead.GetSquad()
	if s.GetStalled() == "" || lead.GetActivity() != squadv1.Activity_ACTIVITY_IDLE {
		return "", false
	}
	if slices.ContainsFunc(s.GetWorkers(), func(w *squadv1.Worker) bool { return w.GetState() == squadv1.WorkerState_WORKER_STATE_WORKING }) {
		return "stalled: " + s.GetStalled(), false
	}
	return "stalled: " + s.GetStalled() + "; tell it what to do", true
}

// Delivery words where the round's work has gone, or is "".
func Delivery(lead *squadv1.Agent) string {
	switch s := lead.GetSquad(); {
	case s.GetPullUrl() != "":
		return "pull request: " + s.GetPullUrl()
	case s.GetDelivered() == "":
		return ""
	case s.GetRepo() == "":
		return "ready: squad pull " + lead.GetName() + " --branch " + s.GetBranch()
	default:
		return "pushed: " + s.GetBranch()
	}
}
