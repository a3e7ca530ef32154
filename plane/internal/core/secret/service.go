package secret

import (
	"context"

	"google.golang.org/grpc"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Register serves SecretService.
func (v *Vault) Register(g *grpc.Server) { squadv1.RegisterSecretServiceServer(g, service{vault: v}) }

type service struct {
	squadv1.UnimplementedSecretServiceServer
	vault *Vault
}

func (s service) SetSecret(_ context.Context, req *squadv1.SetSecretRequest) (*squadv1.SetSecretResponse, error) {
	if err := s.vault.Set(req.GetName(), req.GetValue()); err != nil {
		return nil, err
	}
	return &squadv1.SetSecretResponse{Secret: s.vault.describe(req.GetName())}, nil
}

func (s service) DeleteSecret(_ context.Context, req *squadv1.DeleteSecretRequest) (*squadv1.DeleteSecretResponse, error) {
	return &squadv1.DeleteSecretResponse{}, s.vault.Delete(req.GetName())
}

func (s service) ListSecrets(context.Context, *squadv1.ListSecretsRequest) (*squadv1.ListSecretsResponse, error) {
	return &squadv1.ListSecretsResponse{Secrets: s.vault.List()}, nil
}
