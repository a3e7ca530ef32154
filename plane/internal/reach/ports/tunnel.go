package ports

import (
	"context"
	"errors"
	"io"
	"net"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/sandboxes"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const bufferSize = 32 << 10

func (p *ports) Tunnel(stream squadv1.ServeService_TunnelServer) error {
	first, err := stream.Recv()
	if err = unlessEOF(err); err != nil {
		return err
	}
	if first.GetTarget() == nil {
		return fault.Invalid.New("the first request of a tunnel must be its target")
	}
	t, err := p.resolve(first.GetTarget())
	if err != nil {
		return err
	}
	p.mu.Lock()
	port := p.served[t]
	p.mu.Unlock()
	if port == nil {
		return notServed(t)
	}
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	defer context.AfterFunc(port.ctx, cancel)()

	conn, err := p.dial(ctx, t)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	sent := make(chan error, 1)
	go func() { sent <- copyIn(conn, stream) }()
	if err := copyOut(stream, conn); err != nil {
		return fault.Aborted.New("the connection to %s's port %d was cut: %w", t.agent, t.port, err)
	}
	select {
	case err := <-sent:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *ports) dial(ctx context.Context, t target) (net.Conn, error) {
	sandbox := p.Boxes.Box(t.agent)
	if err := sandbox.Ready(ctx); err != nil {
		return nil, sandboxes.Classify(err)
	}
	conn, err := sandbox.Dial(ctx, int(t.port))
	if err != nil {
		return nil, fault.Precondition.New("nothing listens on port %d in %s's sandbox yet; start the server there, and try again", t.port, t.agent)
	}
	return conn, nil
}

func copyIn(conn net.Conn, stream squadv1.ServeService_TunnelServer) error {
	for {
		req, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return conn.(interface{ CloseWrite() error }).CloseWrite()
		}
		if err == nil {
			_, err = conn.Write(req.GetData())
		}
		if err != nil {
			return err
		}
	}
}

func copyOut(stream squadv1.ServeService_TunnelServer, conn net.Conn) error {
	err := stream.Send(&squadv1.TunnelResponse{Part: &squadv1.TunnelResponse_Connected{Connected: true}})
	for buf := make([]byte, bufferSize); err == nil; {
		n, readErr := conn.Read(buf)
		if n > 0 {
			err = stream.Send(&squadv1.TunnelResponse{Part: &squadv1.TunnelResponse_Data{Data: buf[:n]}})
		}
		if err == nil && errors.Is(readErr, io.EOF) {
			return stream.Send(&squadv1.TunnelResponse{Part: &squadv1.TunnelResponse_Finished{Finished: true}})
		}
		err = errors.Join(err, readErr)
	}
	return err
}
