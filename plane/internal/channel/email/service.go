package email

import (
	"context"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

func (b *mailbox) GetMailbox(context.Context, *squadv1.GetMailboxRequest) (*squadv1.GetMailboxResponse, error) {
	about, err := b.info()
	return &squadv1.GetMailboxResponse{Mailbox: about}, err
}

func (b *mailbox) ConnectMailbox(ctx context.Context, req *squadv1.ConnectMailboxRequest) (*squadv1.ConnectMailboxResponse, error) {
	if err := b.connect(ctx, req); err != nil {
		return nil, err
	}
	about, err := b.info()
	return &squadv1.ConnectMailboxResponse{Mailbox: about}, err
}

func (b *mailbox) PairMailbox(context.Context, *squadv1.PairMailboxRequest) (*squadv1.PairMailboxResponse, error) {
	phrase, err := b.newPhrase()
	return &squadv1.PairMailboxResponse{Phrase: phrase}, err
}

func (b *mailbox) SetMailSender(_ context.Context, req *squadv1.SetMailSenderRequest) (*squadv1.SetMailSenderResponse, error) {
	_, err := b.setSender(req.GetSender(), req.GetAllow())
	return &squadv1.SetMailSenderResponse{}, err
}

func (b *mailbox) DisconnectMailbox(context.Context, *squadv1.DisconnectMailboxRequest) (*squadv1.DisconnectMailboxResponse, error) {
	return &squadv1.DisconnectMailboxResponse{}, b.disconnect()
}
