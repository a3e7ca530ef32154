package telegram

import (
	"context"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

func (t *telegram) GetBot(_ context.Context, req *squadv1.GetBotRequest) (*squadv1.GetBotResponse, error) {
	about, err := t.info(req.GetAgent())
	return &squadv1.GetBotResponse{Bot: about}, err
}

func (t *telegram) ConnectBot(ctx context.Context, req *squadv1.ConnectBotRequest) (*squadv1.ConnectBotResponse, error) {
	if err := t.connect(ctx, req.GetAgent(), req.GetToken()); err != nil {
		return nil, err
	}
	about, err := t.info(req.GetAgent())
	return &squadv1.ConnectBotResponse{Bot: about}, err
}

func (t *telegram) PairBot(_ context.Context, req *squadv1.PairBotRequest) (*squadv1.PairBotResponse, error) {
	address, phrase, err := t.newPhrase(req.GetAgent())
	return &squadv1.PairBotResponse{Link: address, Phrase: phrase}, err
}

func (t *telegram) DisconnectBot(_ context.Context, req *squadv1.DisconnectBotRequest) (*squadv1.DisconnectBotResponse, error) {
	return &squadv1.DisconnectBotResponse{}, t.disconnect(req.GetAgent())
}
