package plane

import (
	_ "time/tzdata" // schedules name their zones, and a small machine may have no list of them

	"github.com/squadplane/squad/plane/internal/admin/info"
	"github.com/squadplane/squad/plane/internal/automation/hours"
	"github.com/squadplane/squad/plane/internal/automation/job"
	"github.com/squadplane/squad/plane/internal/automation/schedule"
	"github.com/squadplane/squad/plane/internal/automation/trigger"
	"github.com/squadplane/squad/plane/internal/channel/webhook"
	"github.com/squadplane/squad/plane/internal/loop/outbox"
	"github.com/squadplane/squad/plane/internal/reach/grant"
)

func (w *wiring) plugJobs() error {
	hours, err := hours.New(w.turns.Settings)
	if err != nil {
		return err
	}
	w.outbox = outbox.New(w.turns)
	wakes, err := schedule.NewWakes(w.turns, w.outbox, hours)
	if err != nil {
		return err
	}
	w.jobs = job.New(w.turns, w.outbox, hours)
	w.jobs.CheckHosts(grant.CheckTarget)
	w.triggers = trigger.New(w.turns, w.jobs)
	schedules, hooks := schedule.New(w.turns, w.jobs), webhook.New(w.turns, w.triggers)

	w.turns.Gate.Add(wakes.Tools()...)
	w.turns.Gate.Add(schedules.Tool(), w.triggers.Tool, hours.Tool())
	w.commands.Add(schedules.Command(wakes), w.triggers.Command(), hours.Command(), hooks.Command())
	w.board.Add(
		info.Fact{Label: "rota", Tell: func(string) string { return hours.Describe() }},
		info.Fact{Label: "schedules", Tell: schedules.Describe},
		info.Fact{Label: "triggers", Tell: w.triggers.Describe},
		info.Fact{Label: "wake-up", Tell: wakes.Describe},
	)
	w.status.Checks = append(w.status.Checks, hooks.Problem)
	w.doctor.Add("webhooks", hooks.Examine)
	w.services = append(w.services, schedules, w.triggers, hooks)
	w.loops = append(w.loops, hooks.Run, w.outbox.Run, w.jobs.Run, schedules.Run, wakes.Run)
	return nil
}
