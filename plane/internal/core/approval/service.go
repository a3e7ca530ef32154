package approval

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/paging"
	"github.com/squadplane/squad/plane/internal/base/store"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const maxArguments = 1 << 20

// Register serves ApprovalService.
func (d *Desk) Register(g *grpc.Server) { squadv1.RegisterApprovalServiceServer(g, service{desk: d}) }

type service struct {
	squadv1.UnimplementedApprovalServiceServer
	desk *Desk
}

func (s service) ListApprovals(_ context.Context, req *squadv1.ListApprovalsRequest) (*squadv1.ListApprovalsResponse, error) {
	after, err := paging.Position(req.GetPageToken())
	name := req.GetAgent()
	if err == nil && name != "" {
		name, err = s.desk.agents.Resolve(name)
	}
	if err != nil {
		return nil, err
	}
	resp, size, bytes := &squadv1.ListApprovalsResponse{}, paging.Size(req.GetPageSize(), 200), 0
	return resp, s.desk.db.View(func(tx *store.Tx) error {
		return cards.Scan(tx, store.Range{Past: store.Number(after)}, func(key store.Key, card *squadv1.Approval) bool {
			if name != "" && card.GetAgent() != name {
				return true
			}
			if bytes += proto.Size(card); len(resp.Approvals) == size || len(resp.Approvals) > 0 && bytes > paging.Bytes {
				resp.NextPageToken = paging.Token(after)
				return false
			}
			resp.Approvals, after = append(resp.Approvals, card), key.LastNumber()
			return true
		})
	})
}

func (s service) Approve(_ context.Context, req *squadv1.ApproveRequest) (*squadv1.ApproveResponse, error) {
	if n := len(req.GetArguments()); n > maxArguments {
		return nil, fault.Invalid.New("the arguments have %d bytes, and can have 1 MiB", n)
	}
	card, err := s.desk.approve(req.GetId(), req.GetArguments(), req.GetAnswer())
	return &squadv1.ApproveResponse{Approval: card}, err
}

func (s service) Deny(_ context.Context, req *squadv1.DenyRequest) (*squadv1.DenyResponse, error) {
	if n := len(req.GetReason()); n > maxReason {
		return nil, fault.Invalid.New("the reason has %d bytes, and can have %d; send a longer one as a message, which denies the card too", n, maxReason)
	}
	card, err := s.desk.Refuse(req.GetId(), req.GetReason())
	return &squadv1.DenyResponse{Approval: card}, err
}
