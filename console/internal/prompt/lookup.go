package prompt

import (
	"context"

	pb "github.com/squadplane/squad/proto/squad/v1"
)

// Plane is what a prompt needs of a client.
type Plane interface {
	pb.CommandServiceClient
	pb.ShellServiceClient
}

type lookupKind uint8

const (
	commands lookupKind = iota
	arguments
	paths
)

// Lookup is a question to the plane about what could be typed next.
type Lookup struct {
	kind                   lookupKind
	agent, line, dir, word string
	needTable, handedOut   bool

	table []*pb.Command
	items []item
	err   error
}

// Lookup returns what the prompt wants to know, once, or nil. Run it, then give it to Resolve.
func (p *Prompt) Lookup() *Lookup {
	if p.wanted == nil || p.wanted.handedOut {
		return nil
	}
	p.wanted.handedOut = true
	return p.wanted
}

// Run asks the plane. It touches nothing of the prompt's.
func (l *Lookup) Run(ctx context.Context, plane Plane) {
	if l.needTable {
		var r *pb.ListCommandsResponse
		r, l.err = plane.ListCommands(ctx, &pb.ListCommandsRequest{})
		l.table = r.GetCommands()
	}
	switch l.kind {
	case arguments:
		// A command that is unknown or half-typed has nothing to offer, which is no failure.
		r, _ := plane.CompleteCommand(ctx, &pb.CompleteCommandRequest{Agent: l.agent, Line: l.line})
		l.items = completionItems(r.GetCompletions())
	case paths:
		var r *pb.CompletePathResponse
		r, l.err = plane.CompletePath(ctx, &pb.CompletePathRequest{Agent: l.agent, Dir: l.dir, Word: l.word})
		l.items = pathItems(r.GetWords())
	}
}

// Resolve applies a lookup that was run, and returns its error. A lookup that later typing has made stale is ignored.
func (p *Prompt) Resolve(l *Lookup) error {
	if l.table != nil {
		p.table = l.table
	}
	if l != p.wanted {
		return nil
	}
	p.wanted = nil
	switch {
	case l.kind == paths:
		p.offerPaths(l.line, l.word, l.items)
	case p.menu.active && p.menu.at <= 0:
		if p.menu.all = l.items; l.kind == commands {
			p.menu.all = p.commandItems()
		}
		p.edited()
	}
	return l.err
}
