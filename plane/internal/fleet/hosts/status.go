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
func (f *Fleet) State(host string) (squadv1.HostState, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	l := f.links[host]
	if l == nil || l.client == nil && l.err == nil {
		return squadv1.HostState_HOST_STATE_UNSPECIFIED, nil
	}
	switch {
	case l.client != nil:
		return squadv1.HostState_HOST_STATE_CONNECTED, nil
	case unknownKey(l.err) != nil:
		return squadv1.HostState_HOST_STATE_UNKNOWN_KEY, l.err
	case errors.Is(l.err, sshdial.ErrChangedKey):
		return squadv1.HostState_HOST_STATE_CHANGED_KEY, l.err
	case errors.Is(l.err, sshdial.ErrUnreachable):
		return squadv1.HostState_HOST_STATE_UNREACHABLE, l.err
	}
	return squadv1.HostState_HOST_STATE_FAILED, l.err
}

func word(state squadv1.HostState) string {
	return [...]string{"not contacted", "connected", "unreachable", "key not trusted", "KEY CHANGED", "cannot log in"}[state]
}

// Views returns hosts with their states.
func (f *Fleet) Views(hosts []string) []*squadv1.Host {
	s := f.Settings.Current()
	views, byName := make([]*squadv1.Host, len(hosts)), map[string]*squadv1.Host{}
	for i, name := range hosts {
		state, err := f.State(name)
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

func (f *Fleet) byState(hosts []string) map[squadv1.HostState][]string {
	sorted := map[squadv1.HostState][]string{}
	for _, host := range hosts {
		state, _ := f.State(host)
		sorted[state] = append(sorted[state], host)
	}
	return sorted
}

// Describe words an agent's hosts in one line, or is "" if it has none.
func (f *Fleet) Describe(agent string) string {
	sorted := f.byState(f.Given(agent))
	var parts []string
	for _, state := range slices.Sorted(maps.Keys(sorted)) {
		parts = append(parts, word(state)+": "+List(sorted[state]))
	}
	return strings.Join(parts, "; ")
}

// Problem names the held hosts that cannot be used, or is nil. It contacts none.
func (f *Fleet) Problem(context.Context) error {
	sorted := f.byState(f.held())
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
