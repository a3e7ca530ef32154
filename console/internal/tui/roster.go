package tui

import (
	"maps"
	"slices"

	pb "github.com/squadplane/squad/proto/squad/v1"
)

// roster is every agent of the plane, in the order of the column.
type roster struct {
	agents map[string]*pb.Agent
	// names is sorted, with each worker after its orchestrator.
	names []string
}

// apply takes in a batch of changes.
func (r *roster) apply(batch *pb.WatchAgentsResponse) {
	reorder := batch.GetRestart() || len(batch.GetRemoved()) > 0
	if batch.GetRestart() {
		r.agents = map[string]*pb.Agent{}
	}
	for _, name := range batch.GetRemoved() {
		delete(r.agents, name)
	}
	for _, a := range batch.GetAgents() {
		old := r.agents[a.GetName()]
		reorder = reorder || old == nil || old.GetOrchestrator() != a.GetOrchestrator()
		r.agents[a.GetName()] = a
	}
	if !reorder {
		return
	}
	under := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(r.agents)) {
		parent := r.above(name)
		under[parent] = append(under[parent], name)
	}
	r.names = nil
	for _, name := range under[""] {
		r.names = append(append(r.names, name), under[name]...)
	}
}

// above names the orchestrator that a worker is drawn under.
func (r *roster) above(name string) string {
	return r.agents[r.agents[name].GetOrchestrator()].GetName()
}

// inTurn reports whether there is a turn to stop.
func inTurn(a *pb.Agent) bool { return a.GetActivity() > pb.Activity_ACTIVITY_IDLE }
