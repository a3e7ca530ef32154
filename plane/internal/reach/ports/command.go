package ports

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// servicePorts are where tools look on their own machine, unbidden and often with credentials, for
// a proxy, a database, an engine, a debugger or a model server.
var servicePorts = []uint32{
	1080, 1234, 1433, 1521, 1883, 2181, 2222, 2375, 2376, 2379, 3128, 3306, 3389, 4222, 4317, 4318, 4566, 4646,
	5037, 5432, 5672, 5900, 5984, 6000, 6379, 6443, 7687, 7890, 8086, 8118, 8123, 8200, 8500, 9042, 9050, 9092,
	9200, 9222, 9229, 11211, 11434, 26257, 27017,
}

// command returns /serve.
func (p *ports) command() command.Command {
	return command.Command{
		Name: "serve", Usage: "[PORT|stop PORT]", Summary: "open a port of its sandbox on the machine you are sitting at",
		Run: p.run, Complete: p.complete,
		Ask: command.Ask{May: "opening a port from 1024 up on the operator's machine, or closing one that it asked for", Effects: p.effects},
	}
}

// parse reads the arguments. With none, the port is 0.
func parse(call command.Call) (t target, stop bool, err error) {
	args, t := call.Args, target{agent: call.Agent}
	if stop = call.Arg(0) == "stop"; stop {
		args = args[1:]
	}
	switch {
	case len(call.Args) == 0:
	case len(args) != 1:
		err = command.ErrUsage
	default:
		if t.port, err = show.ParsePort(args[0]); err != nil {
			err = fault.Invalid.New("%w", err)
		}
	}
	return t, stop, err
}

func (p *ports) run(ctx context.Context, call command.Call) (string, error) {
	t, stop, err := parse(call)
	switch {
	case err != nil:
		return "", err
	case stop:
		if err := p.stop(t); err != nil {
			return "", err
		}
		return fmt.Sprintf("Port %d is closed.", t.port), nil
	case t.port != 0:
		port, err := p.serve(ctx, t, call.Asked)
		if err != nil {
			return "", err
		}
		return format(port), nil
	}
	var parts []string
	for _, port := range p.list(ctx, t.agent) {
		parts = append(parts, format(port))
	}
	if len(parts) == 0 {
		return t.agent + " serves no port. Open one with /serve PORT.", nil
	}
	return strings.Join(parts, "\n\n"), nil
}

func format(port *squadv1.ServedPort) string {
	var lines []string
	for _, o := range port.GetOpened() {
		lines = append(lines, show.Opened(o))
	}
	t := port.GetWanted().GetTarget()
	if len(lines) == 0 {
		lines = append(lines, fmt.Sprintf("%s's port %d will open once a console is attached: run `squad` or `squad serve %[1]s` on your machine.", t.GetAgent(), t.GetPort()))
	}
	inside := "Nothing listens on it inside yet."
	if port.GetListening() {
		inside = "Something listens on it inside."
	}
	if port.GetWanted().GetAsked() {
		inside += fmt.Sprintf(" The agent asked for it; /serve stop %d closes it.", t.GetPort())
	}
	return strings.Join(append(lines, inside), "\n")
}

func (p *ports) complete(call command.Call) []*squadv1.Completion {
	switch {
	case len(call.Args) == 0:
		return command.Words("stop")
	case len(call.Args) == 1 && call.Arg(0) == "stop":
		return command.Words(p.numbers(call.Agent)...)
	}
	return nil
}

// numbers lists the ports that an agent serves.
func (p *ports) numbers(agent string) (numbers []string) {
	for _, w := range p.wanted(agent) {
		numbers = append(numbers, fmt.Sprint(w.GetTarget().GetPort()))
	}
	return numbers
}

func (p *ports) effects(call command.Call) (policy.Effects, error) {
	t, stop, err := parse(call)
	p.mu.Lock()
	operators := p.served[t] != nil && !p.served[t].asked
	p.mu.Unlock()
	switch {
	case err != nil, t.port == 0: // Running it only says how things stand, or what is wrong.
		return policy.Effects{}, nil
	case stop && operators:
		return policy.Effects{}, errors.New("you opened that port, so closing it stays with you")
	case stop:
	case t.port < show.FirstUserPort:
		return policy.Effects{}, fmt.Errorf("%d is a privileged port", t.port)
	case slices.Contains(servicePorts, t.port), p.inSettings(t.port):
		return policy.Effects{Adjusts: true, Least: policy.Confirm}, nil
	}
	return policy.Effects{Adjusts: true}, nil
}

// inSettings reports whether the settings name an address with this port. The plane may share the
// client's machine, and would then send that address's keys and mail to whoever listens on the port.
func (p *ports) inSettings(port uint32) bool {
	file, err := settings.Export(p.Settings.Current(), "")
	return err != nil || regexp.MustCompile(fmt.Sprintf(`:0*%d\b`, port)).MatchString(file)
}
