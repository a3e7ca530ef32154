package tui

import (
	"context"
	"strings"
	"time"

	"github.com/squadplane/squad/console/internal/client"
	"github.com/squadplane/squad/console/internal/render"
	"github.com/squadplane/squad/proto/show"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

func (c *console) schedulesSection() section {
	watch := func(ctx context.Context, changed func()) error {
		return client.Follow(ctx, c.plane.WatchSchedules, func(*pb.WatchSchedulesResponse) { changed() })
	}
	return section{name: "schedules", watch: watch, load: func(ctx context.Context) ([]item, error) {
		var items []item
		for req, agent := new(pb.ListSchedulesRequest), ""; ; {
			page, err := c.plane.ListSchedules(ctx, req)
			if items == nil {
				items = []item{remark(schedulesRemark(page.GetRota())), adder("schedule", c.addSchedule)}
			}
			for _, s := range page.GetSchedules() {
				if s.GetAgent() != agent {
					agent, items = s.GetAgent(), append(items, heading(s.GetAgent()))
				}
				items = append(items, c.scheduleItem(s))
			}
			if req.PageToken = page.GetNextPageToken(); req.PageToken == "" {
				return items, err
			}
		}
	}}
}

func schedulesRemark(rota string) string {
	if rota == "" {
		return "What runs while nobody watches: when it next does, and how it last went."
	}
	return "Outside the rota, schedules wait: " + rota + "."
}

func (c *console) scheduleItem(s *pb.Schedule) item {
	agent, name := s.GetAgent(), s.GetName()
	it := item{cells: []string{name, "no time left"}, owner: agent, state: "never run", style: render.Dim, about: s.GetTimes()}
	toggle := "pause"
	if s.GetPaused() {
		it.cells[1], toggle = "paused", "resume"
	} else if s.GetNextRun() != nil {
		it.cells[1] = "next " + localClock(s.GetNextRun().AsTime())
	}
	if runs := s.GetRuns(); len(runs) > 0 {
		it.state, it.style = show.RunState(runs[0]), runStyle(runs[0])
		it.about += " · last " + strings.TrimSuffix(localClock(runs[0].GetTime().AsTime())+": "+runs[0].GetDetail(), ": ")
	}
	it.actions = []action{
		{label: "its runs", run: func() { c.push(c.runsSection(agent, name)) }},
		{key: 'r', label: "run now", run: func() { c.change(call(c.plane.RunSchedule, &pb.RunScheduleRequest{Agent: agent, Name: name})) }},
		{key: 'p', label: toggle, run: func() {
			c.change(call(c.plane.PauseSchedule, &pb.PauseScheduleRequest{Agent: agent, Name: name, Paused: !s.GetPaused()}))
		}},
		c.remover("the schedule "+name, call(c.plane.DeleteSchedule, &pb.DeleteScheduleRequest{Agent: agent, Name: name})),
	}
	return it
}

func (c *console) runsSection(agent, name string) section {
	return section{name: agent + " · " + name, load: func(ctx context.Context) ([]item, error) {
		resp, err := c.plane.GetSchedule(ctx, &pb.GetScheduleRequest{Agent: agent, Name: name})
		s := resp.GetSchedule()
		items := []item{remark(s.GetTimes() + " · " + s.GetSummary())}
		for _, run := range s.GetRuns() {
			items = append(items, item{
				cells: []string{localClock(run.GetTime().AsTime()), run.GetDetail()},
				state: show.RunState(run), style: runStyle(run), about: run.GetDetail(),
			})
		}
		return items, err
	}}
}

func localClock(t time.Time) string { return t.Local().Format("Mon 2 Jan 15:04") }

func runStyle(run *pb.JobRun) render.Style {
	switch run.GetState() {
	case pb.RunState_RUN_STATE_DONE:
		return render.Green
	case pb.RunState_RUN_STATE_FAILED, pb.RunState_RUN_STATE_STOPPED, pb.RunState_RUN_STATE_UNDELIVERED:
		return render.Red
	case pb.RunState_RUN_STATE_MISSED, pb.RunState_RUN_STATE_SKIPPED:
		return render.Yellow
	}
	return render.Accent
}

func (c *console) addSchedule() {
	var only string
	if len(c.roster.names) == 1 {
		only = c.roster.names[0]
	}
	var warnings []string
	c.ask(&form{
		title: "a new schedule",
		fields: []field{
			{label: "agent", value: only},
			{label: "name", help: "Such as nightly-report"},
			{label: "kind", value: "cron", choices: []string{"cron", "every", "at"}},
			{label: "when", help: "cron: 0 8 * * mon-fri · every: 15m · at: 2030-03-01T09:00, or a delay such as 20m"},
			{label: "time zone", optional: true, help: "Such as Europe/Berlin; empty for the rota's, else that of the plane's machine"},
			{label: "deliver", optional: true, help: "Where its answer goes: telegram, or a mail address"},
			{label: "prompt", long: true, help: "What to do each time. /schedule add has the other options."},
		},
		submit: func(ctx context.Context, v answers) error {
			s := &pb.Schedule{
				Agent: v["agent"], Name: v["name"], TimeZone: v["time zone"], When: &pb.Schedule_Cron{Cron: v["when"]},
				Job: &pb.Job{Action: &pb.Job_Prompt{Prompt: v["prompt"]}, Deliver: v["deliver"]},
			}
			switch v["kind"] {
			case "every":
				s.When = &pb.Schedule_Every{Every: v["when"]}
			case "at":
				s.When = &pb.Schedule_At{At: v["when"]}
			}
			resp, err := c.plane.CreateSchedule(ctx, &pb.CreateScheduleRequest{Schedule: s})
			warnings = resp.GetWarnings()
			return err
		},
		done: func() {
			for _, warning := range warnings {
				c.announce(warning)
			}
		},
	})
}
