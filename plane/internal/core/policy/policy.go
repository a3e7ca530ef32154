// Package policy decides what a turn may see and do. A tool call, or a command that an agent asks
// for, declares its Effects, and Judge weighs them against the turn. No feature decides for itself.
package policy

import (
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Effects is what a call does. The zero value reads nothing private and changes nothing.
type Effects struct {
	// Reads is the private things that the call touches, or that its result can reveal.
	Reads Private
	// Writes says that it can change files in the sandbox.
	Writes bool
	// Acts says that it changes something outside the sandbox.
	Acts bool
	// Sends says that it sends something to a person or to another agent.
	Sends bool
	// Hosts are the SSH hosts that it uses.
	Hosts []string
	// Adjusts says that it changes one of the agent's own settings, as /limit does.
	Adjusts bool
	// Configures says that it changes the plane's configuration, or sets up work that runs unattended.
	Configures bool
	// Least is the lowest level that the call can have, whatever level its tool is set to.
	Least Level
}

// Touches returns Reads, and the workspace if the call writes.
func (e Effects) Touches() Private {
	if e.Writes {
		return e.Reads | Workspace
	}
	return e.Reads
}

// And returns the effects of a call that does both.
func (e Effects) And(o Effects) Effects {
	return Effects{
		Reads: e.Reads | o.Reads, Writes: e.Writes || o.Writes, Acts: e.Acts || o.Acts, Sends: e.Sends || o.Sends,
		Hosts: slices.Concat(e.Hosts, o.Hosts), Adjusts: e.Adjusts || o.Adjusts, Configures: e.Configures || o.Configures,
		Least: max(e.Least, o.Least),
	}
}

// ConfirmIf returns the effects of a call that always needs a card if risky is true, and else none.
func ConfirmIf(risky bool) Effects {
	if risky {
		return Effects{Least: Confirm}
	}
	return Effects{}
}

// Verdict is how a call that is not refused goes on.
type Verdict struct {
	// Card says that it waits for the operator's yes, and Review that its result does too.
	Card, Review bool
	// Standing says that the operator approved such calls when they set up the job that runs this turn.
	Standing bool
	// Unshared is what the call reads that is closed to the turn's audience. A yes to the card opens
	// that for this call alone, and Withheld is what stays closed even then.
	Unshared, Withheld Private
}

// Judge decides a call of a tool, whose level is the one that the settings and the agent's role give
// it. The error is a refusal, worded for the model.
func Judge(s *squadv1.Settings, t Turn, tool string, level Level, e Effects) (Verdict, error) {
	level = max(level, e.Least)
	terms, closed, outside := t.Origin.GetTerms(), t.Closed(s), t.Audience() != ""
	v := Verdict{
		Review: level == Supervised, Unshared: e.Touches() & closed, Withheld: closed &^ e.Touches(),
		// A change of settings outlasts the run, so it takes a yes of its own.
		Standing: !e.Adjusts && slices.Contains(terms.GetApprovedTools(), tool) && covers(s, terms.GetApprovedHosts(), e.Hosts),
	}
	// Whoever the turn answers may have talked the model into the call.
	swayed := e.Adjusts && (outside || !t.Origin.Instructs()) || e.Acts && outside
	v.Card = v.Unshared != 0 || (level > Autonomous || swayed) && !v.Standing

	switch {
	case level == Off:
		return v, fault.Refused.New("the operator has turned %s off", tool)
	case level == Manual:
		return v, fault.Refused.New("this call of %s is manual: only the operator may make it", tool)
	case e.Configures && !t.Origin.AtSocket():
		return v, fault.Refused.New("%s changes the configuration, which only a turn that the operator started at the console may do", tool)
	case !terms.Allows(tool):
		return v, fault.Refused.New("%s is not among the tools of this turn: %s", tool, strings.Join(slices.Concat(terms.GetTools(), terms.GetApprovedTools()), ", "))
	case e.Sends && terms.GetDraftOnly():
		return v, fault.Refused.New("this turn may draft, and never send; leave the sending to the operator")
	}
	return v, nil
}

// covers reports whether every host is named, by itself or by a group.
func covers(s *squadv1.Settings, names, hosts []string) bool {
	return !slices.ContainsFunc(hosts, func(host string) bool { return !Among(s, host, names) })
}

// Among reports whether a list of SSH hosts and groups takes in a host.
func Among(s *squadv1.Settings, host string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		name = strings.ToLower(name)
		return name == host || slices.Contains(s.GetGroups()[name].GetHosts(), host)
	})
}
