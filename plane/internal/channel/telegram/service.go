package telegram

import (
	"context"

	"google.golang.org/grpc"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Register serves TelegramService.
func (b *Bots) Register(g *grpc.Server) { squadv1.RegisterTelegramServiceServer(g, service{bots: b}) }

type service struct {
	squadv1.UnimplementedTelegramServiceServer
	bots *Bots
}

func (s service) GetBot(_ context.Context, req *squadv1.GetBotRequest) (*squadv1.GetBotResponse, error) {
	name, err := s.bots.Agents.Resolve(req.GetAgent())
	if err != nil {
		return nil, err
	}
	about, err := s.bots.Get(name)
	return &squadv1.GetBotResponse{Bot: about}, err
}

func (s service) ConnectBot(ctx context.Context, req *squadv1.ConnectBotRequest) (*squadv1.ConnectBotResponse, error) {
	name, err := s.bots.Agents.Resolve(req.GetAgent())
	if err == nil {
		err = s.bots.Connect(ctx, name, req.GetToken())
	}
	if err != nil {
		return nil, err
	}
	about, err := s.bots.Get(name)
	return &squadv1.ConnectBotResponse{Bot: about}, err
}

func (s service) PairBot(_ context.Context, req *squadv1.PairBotRequest) (*squadv1.PairBotResponse, error) {
	name, err := s.bots.Agents.Resolve(req.GetAgent())
	if err != nil {
		return nil, err
	}
	link, phrase, err := s.bots.Pair(name)
	return &squadv1.PairBotResponse{Link: link, Phrase: phrase}, err
}

func (s service) DisconnectBot(_ context.Context, req *squadv1.DisconnectBotRequest) (*squadv1.DisconnectBotResponse, error) {
	name, err := s.bots.Agents.Resolve(req.GetAgent())
	if err != nil {
		return nil, err
	}
	return &squadv1.DisconnectBotResponse{}, s.bots.Disconnect(name)
}
