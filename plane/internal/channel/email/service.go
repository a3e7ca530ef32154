package email

import (
	"context"

	"google.golang.org/grpc"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Register serves EmailService.
func (b *Mailbox) Register(g *grpc.Server) { squadv1.RegisterEmailServiceServer(g, service{box: b}) }

type service struct {
	squadv1.UnimplementedEmailServiceServer
	box *Mailbox
}

func (s service) GetMailbox(context.Context, *squadv1.GetMailboxRequest) (*squadv1.GetMailboxResponse, error) {
	about, err := s.box.Get()
	return &squadv1.GetMailboxResponse{Mailbox: about}, err
}

func (s service) ConnectMailbox(ctx context.Context, req *squadv1.ConnectMailboxRequest) (*squadv1.ConnectMailboxResponse, error) {
	if err := s.box.Connect(ctx, req); err != nil {
		return nil, err
	}
	about, err := s.box.Get()
	return &squadv1.ConnectMailboxResponse{Mailbox: about}, err
}

func (s service) PairMailbox(context.Context, *squadv1.PairMailboxRequest) (*squadv1.PairMailboxResponse, error) {
	phrase, err := s.box.Pair()
	return &squadv1.PairMailboxResponse{Phrase: phrase}, err
}

func (s service) SetMailSender(_ context.Context, req *squadv1.SetMailSenderRequest) (*squadv1.SetMailSenderResponse, error) {
	_, err := s.box.SetSender(req.GetSender(), req.GetAllow())
	return &squadv1.SetMailSenderResponse{}, err
}

func (s service) DisconnectMailbox(context.Context, *squadv1.DisconnectMailboxRequest) (*squadv1.DisconnectMailboxResponse, error) {
	return &squadv1.DisconnectMailboxResponse{}, s.box.Disconnect()
}
