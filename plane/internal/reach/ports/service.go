package ports

import (
	"context"
	"errors"
	"io"
	"slices"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/text"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// client is one AttachPorts stream.
type client struct {
	// agent is whose ports it opens, or "" for everyone's.
	agent  string
	opened map[target]*squadv1.OpenedPort
}

type service struct {
	squadv1.UnimplementedServeServiceServer
	*Ports
}

// Register serves ServeService.
func (p *Ports) Register(g *grpc.Server) { squadv1.RegisterServeServiceServer(g, service{Ports: p}) }

func (s service) ServePort(ctx context.Context, req *squadv1.ServePortRequest) (*squadv1.ServePortResponse, error) {
	t, err := s.resolve(req.GetTarget())
	if err != nil {
		return nil, err
	}
	port, err := s.serve(ctx, t, false)
	return &squadv1.ServePortResponse{Port: port}, err
}

func (s service) StopPort(_ context.Context, req *squadv1.StopPortRequest) (*squadv1.StopPortResponse, error) {
	t, err := s.resolve(req.GetTarget())
	if err != nil {
		return nil, err
	}
	return &squadv1.StopPortResponse{}, s.stop(t)
}

func (s service) ListPorts(ctx context.Context, req *squadv1.ListPortsRequest) (*squadv1.ListPortsResponse, error) {
	name, err := s.Agents.Resolve(req.GetAgent())
	if err != nil {
		return nil, err
	}
	return &squadv1.ListPortsResponse{Ports: s.list(ctx, name)}, nil
}

func (s service) AttachPorts(stream squadv1.ServeService_AttachPortsServer) error {
	first, err := stream.Recv()
	if err = unlessEOF(err); err != nil {
		return err
	}
	if first.GetStart() == nil {
		return fault.Invalid.New("the first request of AttachPorts must be its start")
	}
	c := &client{}
	if name := first.GetStart().GetAgent(); name != "" {
		if c.agent, err = s.Agents.Resolve(name); err != nil {
			return err
		}
	}
	defer s.attach(c)()
	left := make(chan error, 1)
	go func() {
		for {
			req, err := stream.Recv()
			if err != nil {
				left <- unlessEOF(err)
				return
			}
			s.report(c, req.GetReport().GetPorts())
		}
	}()
	for {
		next := s.listed.Next()
		if err := stream.Send(&squadv1.AttachPortsResponse{Ports: s.wanted(c.agent)}); err != nil {
			return err
		}
		select {
		case <-next:
		case err := <-left:
			return err
		case <-stream.Context().Done():
			return stream.Context().Err()
		}
	}
}

func unlessEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (p *Ports) attach(c *client) (detach func()) {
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

func (p *Ports) report(c *client, ports []*squadv1.OpenedPort) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.opened = map[target]*squadv1.OpenedPort{}
	for _, o := range ports {
		if t := (target{o.GetTarget().GetAgent(), o.GetTarget().GetPort()}); p.ports[t] != nil {
			o.Problem = text.Line(o.GetProblem(), 200)
			c.opened[t] = o
		}
	}
	p.reported.Fire()
}

func (p *Ports) heardFromAll(t target) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !slices.ContainsFunc(p.clients, func(c *client) bool {
		return (c.agent == "" || c.agent == t.agent) && c.opened[t] == nil
	})
}
