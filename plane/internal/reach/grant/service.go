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
	list := g.all()
	if req.GetAgent() != "" {
		list = g.of(req.GetAgent())
	}
	return &squadv1.ListGrantsResponse{Grants: g.messages(list), Presets: presetNames()}, nil
}

// OpenGrant implements ReachService.
func (g *Grants) OpenGrant(_ context.Context, req *squadv1.OpenGrantRequest) (*squadv1.OpenGrantResponse, error) {
	opened, err := g.Open(Opening{Agent: req.GetAgent(), Target: req.GetTarget(), ReadOnly: req.GetReadOnly(), Private: req.GetPrivate()})
	return &squadv1.OpenGrantResponse{Grants: g.messages(opened)}, err
}

// CloseGrant implements ReachService.
func (g *Grants) CloseGrant(_ context.Context, req *squadv1.CloseGrantRequest) (*squadv1.CloseGrantResponse, error) {
	names, err := g.close(req.GetAgent(), req.GetTarget())
	return &squadv1.CloseGrantResponse{Names: names}, err
}
