package hosts

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// expand returns the hosts that names of any kind stand for, sorted.
func expand(s *squadv1.Settings, names []string) (hosts []string) {
	for _, name := range names {
		if _, ok := s.GetHosts()[name]; ok {
			hosts = append(hosts, name)
		}
		hosts = append(hosts, s.GetGroups()[name].GetHosts()...)
		if profile, ok := s.GetProfiles()[name]; ok {
			hosts = append(hosts, expand(s, profile.GetHosts())...)
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// AgentsWith returns the agents that reach a host, or that were given a group or profile.
func AgentsWith(s *squadv1.Settings, name string) (agents []string) {
	for _, agent := range slices.Sorted(maps.Keys(s.GetAgents())) {
		own := s.GetAgents()[agent].GetHosts()
		through := func(profile string) bool { return slices.Contains(s.GetProfiles()[profile].GetHosts(), name) }
		if slices.Contains(own, name) || slices.ContainsFunc(own, through) || has(given(s, agent), name) {
			agents = append(agents, agent)
		}
	}
	return agents
}

func given(s *squadv1.Settings, agent string) []string {
	if agent == Operator {
		return slices.Sorted(maps.Keys(s.GetHosts()))
	}
	return expand(s, s.GetAgents()[agent].GetHosts())
}

func has(sorted []string, name string) bool {
	_, found := slices.BinarySearch(sorted, name)
	return found
}

// Given returns the hosts that an agent reaches, sorted.
func (hs *Hosts) Given(agent string) []string { return given(hs.Settings.Current(), agent) }

// Groups returns the groups that an agent can name, each with those of its hosts that it reaches.
func (hs *Hosts) Groups(agent string) map[string][]string {
	s := hs.Settings.Current()
	return groups(s, given(s, agent))
}

func groups(s *squadv1.Settings, reached []string) map[string][]string {
	seen := map[string][]string{}
	for name := range s.GetGroups() {
		if members := slices.DeleteFunc(expand(s, []string{name}), func(host string) bool { return !has(reached, host) }); len(members) > 0 {
			seen[name] = members
		}
	}
	return seen
}

// Resolve turns hosts and groups into the hosts that an agent reaches, in the order named and each
// once. A group may be written group:NAME. Only Operator can name a profile. What the agent was not
// given is refused as if it did not exist.
//
// A tool's Pin replaces the targets in its arguments with this list, so that one card shows every
// host and the call runs on just those.
func (hs *Hosts) Resolve(agent string, targets ...string) (hosts []string, _ error) {
	s := hs.Settings.Current()
	reached := given(s, agent)
	switch {
	case len(reached) == 0 && agent == Operator:
		return nil, fault.NotFound.New("there are no hosts yet; add one with /hosts add NAME USER@HOST")
	case len(reached) == 0:
		return nil, fault.NotFound.New("%s has no hosts; the operator gives one with /hosts give NAME", agent)
	case len(targets) == 0:
		return nil, fault.Invalid.New("name at least one host or group")
	}
	named, taken := groups(s, reached), map[string]bool{}
	for _, target := range targets {
		name := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(target)), "group:")
		members := named[name]
		if has(reached, name) || agent == Operator {
			members = expand(s, []string{name})
		}
		if len(members) == 0 {
			return nil, fault.NotFound.New("%.80q is not a host, or a group with hosts, that you have; %s", target,
				show.Hint(name, slices.Concat(reached, slices.Sorted(maps.Keys(named)))))
		}
		for _, host := range members {
			if !taken[host] {
				hosts, taken[host] = append(hosts, host), true
			}
		}
	}
	return hosts, nil
}

// One is Resolve for a tool that takes a single host.
func (hs *Hosts) One(agent, target string) (string, error) {
	hosts, err := hs.Resolve(agent, target)
	if err != nil {
		return "", err
	}
	if len(hosts) > 1 {
		return "", fault.Invalid.New("%s is a group; name one of its %s", target, List(hosts))
	}
	return hosts[0], nil
}

// List names hosts in one line: "web-01", or "2 hosts (web-01, web-02)". A long list is cut; a
// card's arguments have it whole.
func List(hosts []string) string {
	const most = 12
	switch n := len(hosts); {
	case n == 1:
		return hosts[0]
	case n > most:
		return fmt.Sprintf("%d hosts (%s and %d more)", n, strings.Join(hosts[:most], ", "), n-most)
	}
	return fmt.Sprintf("%d hosts (%s)", len(hosts), strings.Join(hosts, ", "))
}
