package policy

import (
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Turn is a turn as tools, hooks and the policy know it.
type Turn struct {
	Agent        string
	Conversation uint64
	// Seq is that of the turn's first entry.
	Seq    uint64
	Origin *squadv1.Origin
}

// Audience names the outside thread that reads the turn's answer, or is "" if only the operator does.
func (t Turn) Audience() string { return t.Origin.GetAudience() }

// Closed returns the private things that the turn may not read without a card.
func (t Turn) Closed(s *squadv1.Settings) Private {
	if t.Audience() == "" {
		return 0
	}
	owner := t.Agent
	if t.Origin.Orchestrates() { // a worker has a copy of its orchestrator's things
		owner = t.Origin.GetSender()
	}
	shared, _ := ParsePrivate(s.GetAgents()[owner].GetShare()[t.Audience()].GetOpen()) // checked when it was set
	return Everything &^ shared
}
