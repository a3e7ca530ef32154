// Package policy decides what a turn may see and do.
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
