// Package serve opens the ports that agents serve on this machine's loopback, and carries their
// connections to the plane. It never opens a browser.
package serve

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/squadplane/squad/proto/show"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

const retryPause = 100 * time.Millisecond

// Notice is a line for the operator. It must be shown: it is how they learn that an agent has a port open
// on their machine.
type Notice struct {
	Text string
	// Port is the port concerned. Once it is closed, only its target is set.
	Port *pb.OpenedPort
}

type target struct {
	agent string
	port  uint32
}

type forwarder struct {
	plane     pb.ServeServiceClient
	say       func(Notice)
	listeners map[target]*listener
	work      sync.WaitGroup
	// attached says that the plane has answered once, and so is worth waiting for.
	attached bool
}

// Run keeps one agent's ports open, or with no name every agent's, across restarts of the plane.
// It calls say from its own goroutine. When ctx ends, it closes them all and returns nil.
func Run(ctx context.Context, plane pb.ServeServiceClient, agent string, say func(Notice)) error {
	f := &forwarder{plane: plane, say: say, listeners: map[target]*listener{}}
	ctx, cancel := context.WithCancel(ctx)
	defer f.work.Wait()
	defer cancel()
	for {
		err := f.attach(ctx, agent)
		if ctx.Err() != nil {
			return nil
		}
		if code := status.Code(err); !f.attached || code != codes.Unavailable && code != codes.Canceled {
			return err
		}
		time.Sleep(retryPause)
	}
}

func (f *forwarder) attach(ctx context.Context, agent string) error {
	stream, err := f.plane.AttachPorts(ctx, grpc.WaitForReady(f.attached))
	if err != nil {
		return err
	}
	req := &pb.AttachPortsRequest{Part: &pb.AttachPortsRequest_Start_{Start: &pb.AttachPortsRequest_Start{Agent: agent}}}
	for {
		// After EOF, Recv has the reason.
		if err := stream.Send(req); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		list, err := stream.Recv()
		if err != nil {
			return err
		}
		f.attached = true
		report := &pb.AttachPortsRequest_Report{Ports: f.match(ctx, list.GetPorts())}
		req = &pb.AttachPortsRequest{Part: &pb.AttachPortsRequest_Report_{Report: report}}
	}
}

// match closes and opens listeners until they are those of the list.
func (f *forwarder) match(ctx context.Context, list []*pb.WantedPort) (opened []*pb.OpenedPort) {
	kept := map[target]*listener{}
	key := func(w *pb.WantedPort) target { return target{w.GetTarget().GetAgent(), w.GetTarget().GetPort()} }
	for _, w := range list {
		kept[key(w)] = f.listeners[key(w)]
	}
	for t, l := range f.listeners {
		if kept[t] == nil {
			l.close()
			f.say(Notice{fmt.Sprintf("%s's port %d is closed", t.agent, t.port), &pb.OpenedPort{Target: l.opened.GetTarget()}})
		}
	}
	for _, w := range list {
		l := kept[key(w)]
		if l == nil {
			l = f.open(ctx, w.GetTarget())
			kept[key(w)] = l
			line := show.Opened(l.opened)
			if w.GetAsked() {
				line += fmt.Sprintf("; the agent asked for it, and /serve stop %d closes it", w.GetTarget().GetPort())
			}
			f.say(Notice{line, l.opened})
		}
		opened = append(opened, l.opened)
	}
	f.listeners = kept
	return opened
}
