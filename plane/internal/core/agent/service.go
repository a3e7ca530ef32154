package agent

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/paging"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Register serves AgentService.
func (r *Registry) Register(g *grpc.Server) {
	squadv1.RegisterAgentServiceServer(g, service{agents: r})
}

type service struct {
	squadv1.UnimplementedAgentServiceServer
	agents *Registry
}

func (s service) CreateAgent(_ context.Context, req *squadv1.CreateAgentRequest) (*squadv1.CreateAgentResponse, error) {
	made, err := s.agents.Create(req.GetName(), req.GetSettings())
	return &squadv1.CreateAgentResponse{Agent: made}, err
}

func (s service) GetAgent(_ context.Context, req *squadv1.GetAgentRequest) (*squadv1.GetAgentResponse, error) {
	name, err := s.agents.Resolve(req.GetAgent())
	return &squadv1.GetAgentResponse{Agent: s.agents.Get(name)}, err
}

func (s service) ListAgents(_ context.Context, req *squadv1.ListAgentsRequest) (*squadv1.ListAgentsResponse, error) {
	resp, size := &squadv1.ListAgentsResponse{}, paging.Size(req.GetPageSize(), paging.Most)
	for _, name := range s.agents.Names() {
		a := s.agents.Get(name)
		if name <= req.GetPageToken() || a == nil {
			continue
		}
		if len(resp.Agents) == size {
			resp.NextPageToken = resp.Agents[size-1].GetName()
			break
		}
		resp.Agents = append(resp.Agents, a)
	}
	return resp, nil
}

func (s service) WatchAgents(req *squadv1.WatchAgentsRequest, stream squadv1.AgentService_WatchAgentsServer) error {
	cursor, first := req.GetCursor(), true
	return s.agents.changed.Each(stream.Context(), func() error {
		resp := s.agents.since(cursor)
		if !first && resp.GetCursor() == cursor {
			return nil
		}
		cursor, first = resp.GetCursor(), false
		return stream.Send(resp)
	})
}

// since returns what changed after cursor.
func (r *Registry) since(cursor string) *squadv1.WatchAgentsResponse {
	number, ours := strings.CutPrefix(cursor, r.epoch+".")
	seen, err := strconv.ParseUint(number, 10, 64)
	resp := &squadv1.WatchAgentsResponse{Restart: !ours || err != nil}
	r.mu.RLock()
	for _, row := range r.rows {
		if resp.Restart || row.revision > seen {
			resp.Agents = append(resp.Agents, row.agent)
		}
	}
	for name, revision := range r.purged {
		if !resp.Restart && revision > seen {
			resp.Removed = append(resp.Removed, name)
		}
	}
	resp.Cursor = fmt.Sprintf("%s.%d", r.epoch, r.revision)
	r.mu.RUnlock()
	slices.SortFunc(resp.Agents, func(a, b *squadv1.Agent) int { return strings.Compare(a.GetName(), b.GetName()) })
	return resp
}

func (s service) RemoveAgent(ctx context.Context, req *squadv1.RemoveAgentRequest) (*squadv1.RemoveAgentResponse, error) {
	if req.GetPurge() && clean(req.GetAgent()) == "" {
		return nil, fault.Invalid.New("name the agent to purge")
	}
	name, err := s.agents.Resolve(req.GetAgent())
	if err != nil {
		return nil, err
	}
	return &squadv1.RemoveAgentResponse{Agent: name}, s.agents.Remove(ctx, name, req.GetPurge())
}
