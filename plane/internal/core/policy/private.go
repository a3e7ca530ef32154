package policy

import (
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/proto/show"
)

// Private is a set of the kinds of things that belong to the operator alone, until they are shared.
type Private uint8

// The kinds, in the order of privateNames.
const (
	// Workspace is the sandbox's files, and whatever is said about them.
	Workspace Private = 1 << iota
	Memory
	// Mail includes the calendar.
	Mail
	// Hosts is the SSH hosts and their runnables.
	Hosts
	MCP
	// Keys is what the agent reaches with the operator's credentials or on their private network.
	Keys
	// Jobs is schedules, triggers, runbooks and other turns' wake-ups.
	Jobs
	// Settings is the rest of the agent's set-up, and what it has spent.
	Settings

	Everything = ^Private(0)
)

var privateNames = []string{"workspace", "memory", "mail", "hosts", "mcp", "keys", "jobs", "settings"}

// ParsePrivate reads the names of kinds.
func ParsePrivate(names []string) (set Private, _ error) {
	for _, name := range names {
		name = strings.ToLower(strings.TrimSpace(name))
		i := slices.Index(privateNames, name)
		if i < 0 {
			return 0, fault.Invalid.New("%.40q is not something to share; %s", name, show.Hint(name, privateNames))
		}
		set |= 1 << i
	}
	return set, nil
}

// Names returns the names of the kinds in the set.
func (p Private) Names() (names []string) {
	for i, name := range privateNames {
		if p.Has(1 << i) {
			names = append(names, name)
		}
	}
	return names
}

func (p Private) String() string { return strings.Join(p.Names(), ", ") }

// Has reports whether the set has any of the kinds.
func (p Private) Has(kinds Private) bool { return p&kinds != 0 }
