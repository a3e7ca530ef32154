package trigger

import (
	"context"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// SaveTrigger implements TriggerService.
func (ts *Triggers) SaveTrigger(_ context.Context, req *squadv1.SaveTriggerRequest) (*squadv1.SaveTriggerResponse, error) {
	t, warnings, err := ts.save(req.GetTrigger())
	return &squadv1.SaveTriggerResponse{Trigger: t, Warnings: warnings}, err
}

// ListTriggers implements TriggerService.
func (ts *Triggers) ListTriggers(_ context.Context, req *squadv1.ListTriggersRequest) (*squadv1.ListTriggersResponse, error) {
	all, err := ts.List(req.GetAgent())
	return &squadv1.ListTriggersResponse{Triggers: all}, err
}

// PauseTrigger implements TriggerService.
func (ts *Triggers) PauseTrigger(_ context.Context, req *squadv1.PauseTriggerRequest) (*squadv1.PauseTriggerResponse, error) {
	return &squadv1.PauseTriggerResponse{}, ts.pause(req.GetAgent(), req.GetName(), req.GetPaused())
}

// DeleteTrigger implements TriggerService.
func (ts *Triggers) DeleteTrigger(_ context.Context, req *squadv1.DeleteTriggerRequest) (*squadv1.DeleteTriggerResponse, error) {
	return &squadv1.DeleteTriggerResponse{}, ts.delete(req.GetAgent(), req.GetName())
}
