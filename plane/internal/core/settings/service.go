package settings

import (
	"context"

	"google.golang.org/grpc"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Register serves SettingsService.
func (s *Store) Register(g *grpc.Server) { squadv1.RegisterSettingsServiceServer(g, service{store: s}) }

type service struct {
	squadv1.UnimplementedSettingsServiceServer
	store *Store
}

func (s service) GetSettings(context.Context, *squadv1.GetSettingsRequest) (*squadv1.GetSettingsResponse, error) {
	return &squadv1.GetSettingsResponse{Settings: s.store.Current()}, nil
}

func (s service) WatchSettings(_ *squadv1.WatchSettingsRequest, stream squadv1.SettingsService_WatchSettingsServer) error {
	return s.store.changed.Each(stream.Context(), func() error {
		return stream.Send(&squadv1.WatchSettingsResponse{Settings: s.store.Current()})
	})
}

func (s service) UpdateSettings(_ context.Context, req *squadv1.UpdateSettingsRequest) (*squadv1.UpdateSettingsResponse, error) {
	err := s.store.Update(func(next *squadv1.Settings) error {
		for _, key := range req.GetUnset() {
			if err := Unset(next, key); err != nil {
				return err
			}
		}
		return Merge(next, req.GetMerge())
	})
	return &squadv1.UpdateSettingsResponse{Settings: s.store.Current()}, err
}

func (s service) SetSetting(_ context.Context, req *squadv1.SetSettingRequest) (*squadv1.SetSettingResponse, error) {
	return &squadv1.SetSettingResponse{}, s.store.Update(func(next *squadv1.Settings) error {
		return Set(next, req.GetKey(), req.GetValue())
	})
}

func (s service) ApplySettings(_ context.Context, req *squadv1.ApplySettingsRequest) (*squadv1.ApplySettingsResponse, error) {
	return &squadv1.ApplySettingsResponse{}, s.store.Update(func(next *squadv1.Settings) error {
		for _, read := range s.store.formats {
			if patch, err := read(req.GetToml()); err != nil {
				return err
			} else if patch != nil {
				return Merge(next, patch)
			}
		}
		return Apply(next, req.GetToml())
	})
}

func (s service) ExportSettings(_ context.Context, req *squadv1.ExportSettingsRequest) (*squadv1.ExportSettingsResponse, error) {
	doc, err := Export(s.store.Current(), req.GetKey())
	return &squadv1.ExportSettingsResponse{Text: doc}, err
}
