package grant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/policy"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// maxListed bounds the grants that a prompt or a status lists.
const maxListed = 100

// command returns /reach.
func (g *Grants) command() command.Command {
	return command.Command{
		Name: "reach", Usage: "[HOST|URL|PRESET [read] [private] [all]|drop HOST [all]]",
		Summary: "the hosts it may reach; open or close one",
		Run:     g.run, Complete: g.complete,
		Ask: command.Ask{
			May:     "open one host, or a registry (" + strings.Join(presetNames(), ", ") + "), if the operator says yes; add read when reading is enough",
			Effects: g.effects, Tell: true,
		},
	}
}

func parseCall(c command.Call) (o Opening, drop bool, err error) {
	args := c.Args
	if drop = c.Arg(0) == "drop"; drop {
		args = args[1:]
	}
	if len(args) == 0 {
		return o, drop, command.ErrUsage
	}
	o = Opening{Agent: c.Agent, Target: args[0]}
	for _, word := range args[1:] {
		switch word = strings.ToLower(word); {
		case word == "all":
			o.Agent = ""
		case word == "read" && !drop:
			o.ReadOnly = true
		case word == "private" && !drop:
			o.Private = true
		default:
			return o, drop, command.ErrUsage
		}
	}
	return o, drop, nil
}

func (g *Grants) effects(c command.Call) (policy.Effects, error) {
	// Every answer tells the agent what is open to it.
	effects := policy.Effects{Reads: policy.Settings | policy.Keys}
	o, drop, err := parseCall(c)
	if err != nil {
		return effects, nil // it only lists, or fails
	}
	if drop || o.Agent == "" || o.Private {
		return effects, errors.New("closing a host, opening one for every agent and letting a name be private stay with the operator")
	}
	wanted, err := o.wanted()
	if err != nil {
		return effects, nil // it only fails
	}
	if addr, _ := netip.ParseAddr(wanted[0].host); wanted[0].registrable() || addr.IsLinkLocalUnicast() {
		return effects, fmt.Errorf("%s is too much to open with one key", wanted[0].host)
	}
	if !g.IsOpen(o) {
		effects.Adjusts, effects.Least = true, policy.Confirm
	}
	return effects, nil
}

func (g *Grants) run(_ context.Context, c command.Call) (string, error) {
	if len(c.Args) == 0 {
		return g.table(c.Agent), nil
	}
	o, drop, err := parseCall(c)
	whom := cmp.Or(o.Agent, "every agent")
	switch {
	case err != nil:
		return "", err
	case drop:
		closed, err := g.close(o.Agent, o.Target)
		if err != nil {
			return "", err
		}
		return fmt.Sprintf("Closed for %s: %s.", whom, strings.Join(closed, ", ")), nil
	case c.Asked && g.IsOpen(o):
		return fmt.Sprintf("That is already open for %s.", whom), nil
	}
	opened, err := g.Open(o)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("Open for %s:\n%s", whom, lines(opened)), nil
}

func lines(list []*Grant) string {
	var rows []string
	for _, grant := range list[:min(len(list), maxListed)] {
		rows = append(rows, fmt.Sprintf("%s (%s)", grant.hosts(), grant.summary()))
	}
	if len(list) > maxListed {
		rows = append(rows, fmt.Sprintf("and %d more", len(list)-maxListed))
	}
	return strings.Join(rows, "\n")
}

func (g *Grants) table(agent string) string {
	grants := g.of(agent)
	if len(grants) == 0 {
		return fmt.Sprintf("No host is open for %s. Open one with /reach HOST, or a registry with /reach %s.", agent, strings.Join(presetNames(), "|"))
	}
	rows := []string{"GRANT\tHOST\tFOR\tALLOWS"}
	for _, grant := range grants {
		allows := strings.TrimSuffix(grant.summary()+" — "+g.problem(grant), " — ")
		rows = append(rows, strings.Join([]string{grant.Name, grant.hosts(), cmp.Or(strings.Join(grant.agents, " "), "every agent"), allows}, "\t"))
	}
	return command.Columns(rows)
}

func (g *Grants) problem(grant *Grant) string {
	if grant.Key != "" {
		if _, err := g.Secrets.Get(grant.Key); err != nil {
			return err.Error()
		}
	}
	return ""
}

func (g *Grants) complete(c command.Call) (words []*squadv1.Completion) {
	switch {
	case len(c.Args) == 0:
		return command.Words(append(presetNames(), "drop")...)
	case c.Arg(0) != "drop":
		return command.Words(slices.DeleteFunc([]string{"read", "private", "all"}, func(w string) bool { return slices.Contains(c.Args, w) })...)
	case len(c.Args) == 1:
		for _, grant := range g.of(c.Agent) {
			words = append(words, &squadv1.Completion{Word: grant.Name, Note: grant.hosts()})
		}
	}
	return words
}

// section leaves the hosts to console_status: listed here, each one opened would invalidate the prompt cache.
func (g *Grants) section(*store.Tx, string) (string, error) {
	return "# Reach\n\nconsole_status lists the hosts that are open to you. Where one needs a key, the proxy adds it: send none, or any placeholder. " +
		"For a host that is refused, ask with console_command, as in `/reach example.com read` or `/reach pypi`.", nil
}
