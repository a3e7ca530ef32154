package schedule

import (
	"context"
	"strings"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/paging"
	"github.com/squadplane/squad/plane/internal/base/store"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Register serves ScheduleService.
func (ss *Schedules) Register(g *grpc.Server) {
	squadv1.RegisterScheduleServiceServer(g, service{ss: ss})
}

type service struct {
	squadv1.UnimplementedScheduleServiceServer
	ss *Schedules
}

func (s service) CreateSchedule(_ context.Context, req *squadv1.CreateScheduleRequest) (*squadv1.CreateScheduleResponse, error) {
	created, warnings, err := s.ss.Create(req.GetSchedule())
	return &squadv1.CreateScheduleResponse{Schedule: created, Warnings: warnings}, err
}

func (s service) ListSchedules(_ context.Context, req *squadv1.ListSchedulesRequest) (*squadv1.ListSchedulesResponse, error) {
	r := store.Range{Limit: paging.Size(req.GetPageSize(), paging.Most), Bytes: paging.Bytes}
	if req.GetAgent() != "" {
		name, err := s.ss.Agents.Resolve(req.GetAgent())
		if err != nil {
			return nil, err
		}
		r.Prefix = store.Name(name)
	}
	if agent, name, ok := strings.Cut(req.GetPageToken(), "/"); ok {
		r.Past = store.Name(agent).Name(name)
	} else if req.GetPageToken() != "" {
		return nil, fault.Invalid.New("the page token is not one that this plane gave")
	}
	all, err := s.ss.list(r)
	resp := &squadv1.ListSchedulesResponse{Schedules: all, Rota: s.ss.Jobs.Rota.Describe()}
	if err != nil || len(all) == 0 {
		return resp, err
	}
	last := all[len(all)-1]
	more, err := s.ss.list(store.Range{Prefix: r.Prefix, Past: key(last), Limit: 1})
	if len(more) > 0 {
		resp.NextPageToken = last.GetAgent() + "/" + last.GetName()
	}
	return resp, err
}

// after does something to a schedule, and returns it as it then is.
func (s service) after(agent, name string, do func(agent, name string) error) (*squadv1.Schedule, error) {
	agent, err := s.ss.Agents.Resolve(agent)
	if err == nil {
		err = do(agent, name)
	}
	if err != nil {
		return nil, err
	}
	return s.ss.Get(agent, name)
}

func (s service) GetSchedule(_ context.Context, req *squadv1.GetScheduleRequest) (*squadv1.GetScheduleResponse, error) {
	found, err := s.after(req.GetAgent(), req.GetName(), func(string, string) error { return nil })
	return &squadv1.GetScheduleResponse{Schedule: found}, err
}

func (s service) PauseSchedule(_ context.Context, req *squadv1.PauseScheduleRequest) (*squadv1.PauseScheduleResponse, error) {
	found, err := s.after(req.GetAgent(), req.GetName(), func(agent, name string) error { return s.ss.Pause(agent, name, req.GetPaused()) })
	return &squadv1.PauseScheduleResponse{Schedule: found}, err
}

func (s service) RunSchedule(_ context.Context, req *squadv1.RunScheduleRequest) (*squadv1.RunScheduleResponse, error) {
	found, err := s.after(req.GetAgent(), req.GetName(), s.ss.RunNow)
	return &squadv1.RunScheduleResponse{Schedule: found}, err
}

func (s service) DeleteSchedule(_ context.Context, req *squadv1.DeleteScheduleRequest) (*squadv1.DeleteScheduleResponse, error) {
	agent, err := s.ss.Agents.Resolve(req.GetAgent())
	if err != nil {
		return nil, err
	}
	return &squadv1.DeleteScheduleResponse{}, s.ss.Delete(agent, req.GetName())
}

func (s service) WatchSchedules(_ *squadv1.WatchSchedulesRequest, stream squadv1.ScheduleService_WatchSchedulesServer) error {
	return s.ss.Jobs.Changed.Each(stream.Context(), func() error { return stream.Send(&squadv1.WatchSchedulesResponse{}) })
}
