// Package server is the control socket: its listener, its gRPC server, and the one place where
// errors become status codes. The services belong to the features.
package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/text"
)

// grace is how long calls in progress get to finish at shutdown.
const grace = 3 * time.Second

var errClosing = fault.Unavailable.New("squadd is shutting down")

// Listen opens the control socket. The caller has the store's lock, so a socket that is already
// there is stale. Its folder is closed to others, which covers the moment before the chmod.
func Listen(ctx context.Context, path string) (net.Listener, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("clearing the old socket: %w", err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// Serve answers on listener until ctx ends. Streams then end with UNAVAILABLE, which tells clients
// to resume them, and no handler is running when it returns. intercept sees each unary
// request just before its handler does.
func Serve(ctx context.Context, listener net.Listener, services []func(*grpc.Server), intercept grpc.UnaryServerInterceptor) error {
	// A watch has no end of its own, so each call's context also ends with ctx.
	closing := func(call context.Context) (context.Context, func()) {
		call, cancel := context.WithCancelCause(call)
		stop := context.AfterFunc(ctx, func() { cancel(errClosing) })
		return call, func() { stop(); cancel(nil) }
	}
	server := grpc.NewServer(
		grpc.WaitForHandlers(true),
		grpc.UnaryInterceptor(func(call context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
			call, done := closing(call)
			defer done()
			if err := understood(req); err != nil {
				return nil, err
			}
			resp, err := handler(call, req)
			return resp, toStatus(call, err)
		}),
		grpc.ChainUnaryInterceptor(intercept),
		grpc.StreamInterceptor(func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
			call, done := closing(stream.Context())
			defer done()
			return toStatus(call, handler(srv, scopedStream{stream, call}))
		}),
	)
	for _, register := range services {
		register(server)
	}
	checks := health.NewServer()
	for name := range server.GetServiceInfo() {
		checks.SetServingStatus(name, grpc_health_v1.HealthCheckResponse_SERVING)
	}
	grpc_health_v1.RegisterHealthServer(server, checks)
	reflection.Register(server)

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		server.Stop()
		return err
	case <-ctx.Done():
	}
	// A client that has stopped reading would block a graceful stop for ever.
	defer time.AfterFunc(grace, server.Stop).Stop()
	server.GracefulStop()
	return nil
}

type scopedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s scopedStream) Context() context.Context { return s.ctx }

func (s scopedStream) RecvMsg(req any) error {
	if err := s.ServerStream.RecvMsg(req); err != nil {
		return err
	}
	return understood(req)
}

// understood refuses a newer client's request, rather than do a part of what it asks.
func understood(req any) error {
	if m, ok := req.(proto.Message); ok && len(m.ProtoReflect().GetUnknown()) > 0 {
		return status.Errorf(codes.Unimplemented, "this plane does not know a field of %s", proto.MessageName(m).Name())
	}
	return nil
}

var classCodes = map[fault.Class]codes.Code{
	fault.Invalid:      codes.InvalidArgument,
	fault.NotFound:     codes.NotFound,
	fault.Exists:       codes.AlreadyExists,
	fault.Precondition: codes.FailedPrecondition,
	fault.Refused:      codes.PermissionDenied,
	fault.Exhausted:    codes.ResourceExhausted,
	fault.Aborted:      codes.Aborted,
	fault.Unavailable:  codes.Unavailable,
}

func toStatus(call context.Context, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(context.Cause(call), errClosing) {
		err = errClosing
	}
	if code, classed := classCodes[fault.Of(err)]; classed {
		return status.Error(code, text.Head(text.Valid(err.Error()), 4<<10))
	}
	if _, isStatus := status.FromError(err); isStatus {
		return err
	}
	if s := status.FromContextError(err); s.Code() != codes.Unknown {
		return s.Err()
	}
	return status.Error(codes.Internal, text.Head(text.Valid(err.Error()), 4<<10))
}
