package grant

import (
	"context"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

func (g *Grants) messages(list []*Grant) []*squadv1.Grant {
	out := make([]*squadv1.Grant, len(list))
	for i, grant := range list {
		out[i] = &squadv1.Grant{Name: grant.Name, Settings: grant.settings(), Summary: grant.summary(), Problem: g.problem(grant)}
	}
	return out
}

// ListGrants implements ReachService.
func (g *Grants) ListGrants(_ context.Context, req *squadv1.ListGrantsRequest) (*squadv1.ListGrantsResponse, error) {
	agent, err := g.Agents.ResolveOptional(req.GetAgent())
	list := g.all()
	if agent != "" {
		list = g.of(agent)
	}
	return &squadv1.ListGrantsResponse{Grants: g.messages(list), Presets: presetNames()}, err
}

// OpenGrant implements ReachService.
func (g *Grants) OpenGrant(_ context.Context, req *squadv1.OpenGrantRequest) (*squadv1.OpenGrantResponse, error) {
	agent, err := g.Agents.ResolveOptional(req.GetAgent())
	if err != nil {
		return nil, err
	}
	opened, err := g.Open(Opening{Agent: agent, Target: req.GetTarget(), ReadOnly: req.GetReadOnly(), Private: req.GetPrivate()})
	return &squadv1.OpenGrantResponse{Grants: g.messages(opened)}, err
}

// CloseGrant implements ReachService.
func (g *Grants) CloseGrant(_ context.Context, req *squadv1.CloseGrantRequest) (*squadv1.CloseGrantResponse, error) {
	agent, err := g.Agents.ResolveOptional(req.GetAgent())
	if err != nil {
		return nil, err
	}
	names, err := g.close(agent, req.GetTarget())
	return &squadv1.CloseGrantResponse{Names: names}, err
}
