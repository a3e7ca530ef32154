package hosts

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/fleet/sshdial"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// State says how a host was last found, and what was wrong.
func (hs *Hosts) State(host string) (squadv1.HostState, error) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	conn := hs.pool[host]
	switch {
	case conn == nil || conn.client == nil && conn.err == nil:
		return squadv1.HostState_HOST_STATE_UNSPECIFIED, nil
	case conn.client != nil:
		return squadv1.HostState_HOST_STATE_CONNECTED, nil
	case unknownKey(conn.err) != nil:
		return squadv1.HostState_HOST_STATE_UNKNOWN_KEY, conn.err
	case errors.Is(conn.err, sshdial.ErrChangedKey):
		return squadv1.HostState_HOST_STATE_CHANGED_KEY, conn.err
	case errors.Is(conn.err, sshdial.ErrUnreachable):
		return squadv1.HostState_HOST_STATE_UNREACHABLE, conn.err
	}
	return squadv1.HostState_HOST_STATE_FAILED, conn.err
}

func word(state squadv1.HostState) string {
	return [...]string{"not contacted", "connected", "unreachable", "key not trusted", "KEY CHANGED", "cannot log in"}[state]
}

// Views returns hosts with their states.
func (hs *Hosts) Views(hosts []string) []*squadv1.Host {
	s := hs.Settings.Current()
	views, byName := make([]*squadv1.Host, len(hosts)), map[string]*squadv1.Host{}
	for i, name := range hosts {
		state, err := hs.State(name)
		view := &squadv1.Host{Name: name, Settings: s.GetHosts()[name], State: state, Summary: word(state)}
		if err != nil {
			view.Problem = text.Line(err.Error(), 600)
		}
		if key := unknownKey(err); key != nil {
			view.UnknownKey = &squadv1.HostKey{Address: key.Address, Type: key.Type, Fingerprint: key.Fingerprint}
		}
		views[i], byName[name] = view, view
	}
	for _, group := range slices.Sorted(maps.Keys(s.GetGroups())) {
		for _, host := range expand(s, []string{group}) {
			if view := byName[host]; view != nil {
				view.Groups = append(view.Groups, group)
			}
		}
	}
	for _, agent := range slices.Sorted(maps.Keys(s.GetAgents())) {
		for _, host := range given(s, agent) {
			if view := byName[host]; view != nil {
				view.Holders = append(view.Holders, agent)
			}
		}
	}
	return views
}

func (hs *Hosts) byState(hosts []string) map[squadv1.HostState][]string {
	sorted := map[squadv1.HostState][]string{}
	for _, host := range hosts {
		state, _ := hs.State(host)
		sorted[state] = append(sorted[state], host)
	}
	return sorted
}

// Describe gives the state of an agent's hosts in one line, or is "" if it has none.
func (hs *Hosts) Describe(agent string) string {
	sorted := hs.byState(hs.Given(agent))
	var parts []string
	for _, state := range slices.Sorted(maps.Keys(sorted)) {
		parts = append(parts, word(state)+": "+List(sorted[state]))
	}
	return strings.Join(parts, "; ")
}

// Problem names the agents' hosts that cannot be used, or is nil. It contacts none.
func (hs *Hosts) Problem(context.Context) error {
	sorted := hs.byState(hs.assigned())
	var parts []string
	for _, state := range slices.Sorted(maps.Keys(sorted)) {
		if state > squadv1.HostState_HOST_STATE_CONNECTED {
			parts = append(parts, List(sorted[state])+": "+word(state))
		}
	}
	if len(parts) == 0 {
		return nil
	}
	return fmt.Errorf("SSH to %s; `squad hosts check` says why", strings.Join(parts, "; "))
}
