package ports

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/text"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// client is one AttachPorts stream.
type client struct {
	// agent is whose ports it opens, or "" for everyone'p.
	agent  string
	opened map[target]*squadv1.OpenedPort
}

func (p *ports) ServePort(ctx context.Context, req *squadv1.ServePortRequest) (*squadv1.ServePortResponse, error) {
	t, err := p.resolve(req.GetTarget())
	if err != nil {
		return nil, err
	}
	port, err := p.serve(ctx, t, false)
	return &squadv1.ServePortResponse{Port: port}, err
}

func (p *ports) StopPort(_ context.Context, req *squadv1.StopPortRequest) (*squadv1.StopPortResponse, error) {
	t, err := p.resolve(req.GetTarget())
	if err != nil {
		return nil, err
	}
	return &squadv1.StopPortResponse{}, p.stop(t)
}

func (p *ports) ListPorts(ctx context.Context, req *squadv1.ListPortsRequest) (*squadv1.ListPortsResponse, error) {
	return &squadv1.ListPortsResponse{Ports: p.list(ctx, req.GetAgent())}, nil
}

func (p *ports) AttachPorts(stream squadv1.ServeService_AttachPortsServer) error {
	first, err := stream.Recv()
	if err = unlessEOF(err); err != nil {
		return err
	}
	if first.GetStart() == nil {
		return fault.Invalid.New("the first request of AttachPorts must be its start")
	}
	c := &client{}
	if c.agent, err = p.Agents.ResolveOptional(first.GetStart().GetAgent()); err != nil {
		return err
	}
	defer p.attach(c)()
	ctx, leave := context.WithCancelCause(stream.Context())
	defer leave(nil)
	go func() {
		for {
			req, err := stream.Recv()
			if err != nil {
				leave(err)
				return
			}
			p.report(c, req.GetReport().GetPorts())
		}
	}()
	return unlessEOF(p.listed.Each(ctx, func() error { return stream.Send(&squadv1.AttachPortsResponse{Ports: p.wanted(c.agent)}) }))
}

func unlessEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (p *ports) attach(c *client) (detach func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clients = append(p.clients, c)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.clients = slices.DeleteFunc(p.clients, func(other *client) bool { return other == c })
		p.reported.Fire()
	}
}

func (p *ports) report(c *client, ports []*squadv1.OpenedPort) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.opened = map[target]*squadv1.OpenedPort{}
	for _, o := range ports {
		if t := (target{o.GetTarget().GetAgent(), o.GetTarget().GetPort()}); p.served[t] != nil {
			o.Problem = text.Line(o.GetProblem(), 200)
			c.opened[t] = o
		}
	}
	p.reported.Fire()
}

func (p *ports) heardFromAll(t target) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !slices.ContainsFunc(p.clients, func(c *client) bool {
		return (c.agent == "" || c.agent == t.agent) && c.opened[t] == nil
	})
}
