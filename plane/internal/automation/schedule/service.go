package schedule

import (
	"context"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/paging"
	"github.com/squadplane/squad/plane/internal/base/store"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

func (ss *schedules) CreateSchedule(_ context.Context, req *squadv1.CreateScheduleRequest) (*squadv1.CreateScheduleResponse, error) {
	created, warnings, err := ss.create(req.GetSchedule())
	return &squadv1.CreateScheduleResponse{Schedule: created, Warnings: warnings}, err
}

func (ss *schedules) ListSchedules(_ context.Context, req *squadv1.ListSchedulesRequest) (*squadv1.ListSchedulesResponse, error) {
	r := store.Range{Limit: paging.Size(req.GetPageSize(), paging.Most), Bytes: paging.Bytes}
	if req.GetAgent() != "" {
		name, err := ss.Agents.Resolve(req.GetAgent())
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
	all, err := ss.list(r)
	resp := &squadv1.ListSchedulesResponse{Schedules: all, Rota: ss.Rota.Describe()}
	if err != nil || len(all) == 0 {
		return resp, err
	}
	last := all[len(all)-1]
	more, err := ss.list(store.Range{Prefix: r.Prefix, Past: key(last), Limit: 1})
	if len(more) > 0 {
		resp.NextPageToken = last.GetAgent() + "/" + last.GetName()
	}
	return resp, err
}

// after does something to a schedule, and returns it as it then is.
func (ss *schedules) after(agent, name string, do func(agent, name string) error) (*squadv1.Schedule, error) {
	agent, err := ss.Agents.Resolve(agent)
	if err == nil {
		err = do(agent, name)
	}
	if err != nil {
		return nil, err
	}
	return ss.get(agent, name)
}

func (ss *schedules) GetSchedule(_ context.Context, req *squadv1.GetScheduleRequest) (*squadv1.GetScheduleResponse, error) {
	found, err := ss.after(req.GetAgent(), req.GetName(), func(string, string) error { return nil })
	return &squadv1.GetScheduleResponse{Schedule: found}, err
}

func (ss *schedules) PauseSchedule(_ context.Context, req *squadv1.PauseScheduleRequest) (*squadv1.PauseScheduleResponse, error) {
	found, err := ss.after(req.GetAgent(), req.GetName(), func(agent, name string) error { return ss.pause(agent, name, req.GetPaused()) })
	return &squadv1.PauseScheduleResponse{Schedule: found}, err
}

func (ss *schedules) RunSchedule(_ context.Context, req *squadv1.RunScheduleRequest) (*squadv1.RunScheduleResponse, error) {
	found, err := ss.after(req.GetAgent(), req.GetName(), ss.runNow)
	return &squadv1.RunScheduleResponse{Schedule: found}, err
}

func (ss *schedules) DeleteSchedule(_ context.Context, req *squadv1.DeleteScheduleRequest) (*squadv1.DeleteScheduleResponse, error) {
	agent, err := ss.Agents.Resolve(req.GetAgent())
	if err != nil {
		return nil, err
	}
	return &squadv1.DeleteScheduleResponse{}, ss.edit(agent, req.GetName(), ss.remove)
}

func (ss *schedules) WatchSchedules(_ *squadv1.WatchSchedulesRequest, stream squadv1.ScheduleService_WatchSchedulesServer) error {
	return ss.Jobs.Changed.Each(stream.Context(), func() error { return stream.Send(&squadv1.WatchSchedulesResponse{}) })
}
