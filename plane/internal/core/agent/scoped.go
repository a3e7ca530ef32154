package agent

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Scoped is embedded in a gRPC service whose requests are about one agent. Its unary methods then
// get a request's agent field as Resolve returns it, and are not called if there is no such agent.
type Scoped struct{}

func (Scoped) resolve(r *Registry, name string) (string, error) { return r.Resolve(name) }

// OptionallyScoped is Scoped for a service in which an empty agent field means no agent.
type OptionallyScoped struct{}

func (OptionallyScoped) resolve(r *Registry, name string) (string, error) {
	return r.ResolveOptional(name)
}

type scope interface {
	resolve(r *Registry, name string) (string, error)
}

// Intercept is the gRPC interceptor that resolves the agent for Scoped services.
func (r *Registry) Intercept(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	message := req.(proto.Message).ProtoReflect()
	field := message.Descriptor().Fields().ByName("agent")
	if service, ok := info.Server.(scope); ok && field != nil {
		name, err := service.resolve(r, message.Get(field).String())
		if err != nil {
			return nil, err
		}
		message.Set(field, protoreflect.ValueOfString(name))
	}
	return handler(ctx, req)
}
