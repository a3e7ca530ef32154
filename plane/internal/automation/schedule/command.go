package schedule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/squadplane/squad/plane/internal/automation/hours"
	"github.com/squadplane/squad/plane/internal/automation/job"
	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// request is the arguments of create_schedule and of /schedule add.
type request struct {
	Name     string `json:"name" jsonschema:"Such as nightly-report"`
	Cron     string `json:"cron,omitempty" jsonschema:"Five fields, such as 0 8 * * mon"`
	Every    string `json:"every,omitempty" jsonschema:"Such as 15m or 1d"`
	At       string `json:"at,omitempty" jsonschema:"Once: 2027-03-01T09:00, or a delay such as 20m"`
	TimeZone string `json:"time_zone,omitempty" jsonschema:"Such as Europe/Berlin; default the operator's"`
	IfMissed string `json:"if_missed,omitempty" jsonschema:"After downtime: run (once; default), skip, or the most lateness, such as 2h"`
	job.Args
}

// schedule has no times unless exactly one kind was given.
func (r request) schedule(agent string) *squadv1.Schedule {
	s := &squadv1.Schedule{Agent: agent, Name: r.Name, TimeZone: r.TimeZone, IfMissed: r.IfMissed, Job: r.Job()}
	switch r.Cron + r.Every + r.At {
	case "":
	case r.Cron:
		s.When = &squadv1.Schedule_Cron{Cron: r.Cron}
	case r.Every:
		s.When = &squadv1.Schedule_Every{Every: r.Every}
	case r.At:
		s.When = &squadv1.Schedule_At{At: r.At}
	}
	return s
}

func (ss *schedules) add(agent string, r request) (string, error) {
	s, warnings, err := ss.create(r.schedule(agent))
	if err != nil {
		return "", err
	}
	return strings.Join(append([]string{"Added " + ss.line(s)}, warnings...), "\n"), nil
}

func zoneOf(s *squadv1.Schedule) *time.Location {
	zone, _ := hours.Zone(s.GetTimeZone())
	return cmp.Or(zone, time.UTC)
}

func nextRun(s *squadv1.Schedule) string {
	switch {
	case s.GetPaused():
		return "paused"
	case s.GetNextRun() == nil:
		return "no time left"
	}
	return "next " + hours.Clock(s.GetNextRun().AsTime().In(zoneOf(s)))
}

func (ss *schedules) line(s *squadv1.Schedule) string {
	when := s.GetTimes()
	if s.GetIfMissed() != runOnce {
		when += ", if missed " + s.GetIfMissed()
	}
	return fmt.Sprintf("%s: %s · %s · %s", s.GetName(), when, nextRun(s), ss.Jobs.Describe(s.GetJob()))
}

// describe lists an agent's schedules, one a line. The model reads it too.
func (ss *schedules) describe(agent string) string {
	all, err := ss.list(store.Range{Prefix: store.Name(agent)})
	if err != nil {
		return err.Error()
	}
	lines := make([]string, len(all))
	for i, s := range all {
		lines[i] = ss.line(s) + " · " + job.Latest(s.GetRuns(), zoneOf(s))
	}
	return strings.Join(lines, "\n")
}

// tool returns create_schedule.
func (ss *schedules) tool() *tool.Tool {
	return tool.New(tool.Spec[request]{
		Name: "create_schedule", Level: policy.Confirm, Effects: policy.Effects{Configures: true},
		Description: "Run a prompt, a runbook or a runnable at set times; give exactly one of cron, every and at. Nobody will be watching, so list in approve_tools and approve_hosts what it needs that would otherwise ask.",
		Summary: func(r request) string {
			s := r.schedule("")
			s.TimeZone = cmp.Or(s.GetTimeZone(), ss.Rota.Location().String())
			t, err := readTimes(s)
			if err != nil {
				return r.Name + ", which is not valid: " + err.Error()
			}
			when := t.describe(s)
			if ss.outsideRota(s, t) != nil {
				when += ", outside the rota"
			}
			return fmt.Sprintf("%s: %s · %s", r.Name, when, ss.Jobs.Describe(s.GetJob()))
		},
		Pin: func(_ context.Context, agent string, r request) (request, error) {
			_, _, _, err := ss.check(r.schedule(agent))
			return r, err
		},
		Run: func(_ context.Context, call tool.Call, r request) (tool.Result, error) {
			said, err := ss.add(call.Agent, r)
			return tool.Result{Text: said}, err
		},
	})
}

const addUsage = "/schedule add NAME cron|every|at|in WHEN [OPTION=VALUE …] PROMPT, as in /schedule add digest cron 0 8 * * mon-fri Sum up the new issues."

// These match a word that was meant as part of the time, and must not become the prompt's first.
const (
	sixthField = `(?i)^([*?]|[0-7]([-,][0-7])+|(sun|mon|tue|wed|thu|fri|sat)([-,][a-z]{3})*)$`
	clockTail  = `^((?i:[ap]\.?m\.?)|UTC|GMT|[A-Z][SD]T|[CEW]ES?T|(Africa|America|Asia|Australia|Europe|Pacific)/.+)$`
)

// checkTimeEnded looks at the word that follows a time.
func (r request) checkTimeEnded(word string) error {
	switch _, err := readLength(word); {
	case r.Cron != "" && regexp.MustCompile(sixthField).MatchString(word):
		return fault.Invalid.New("a cron line has five fields, from the minute on, and %q is a sixth", word)
	case r.At != "" && regexp.MustCompile(clockTail).MatchString(word):
		return fault.Invalid.New("%.40q can't follow a time; use the 24-hour clock, and zone=Europe/Berlin for a zone", word)
	case r.Cron == "" && err == nil:
		return fault.Invalid.New("write a length of time as one word, like 2h30m")
	}
	return nil
}

// readAdd reads what follows "/schedule add".
func readAdd(line string) (r request, _ error) {
	var kind, word string
	r.Name, line = job.Word(line)
	kind, line = job.Word(line)
	word, line = job.Word(line)
	switch strings.ToLower(kind) {
	case "cron":
		for r.Cron = word; !strings.HasPrefix(r.Cron, "@") && line != "" && strings.Count(r.Cron, " ") < 4; r.Cron += " " + word {
			word, line = job.Word(line)
		}
	case "every":
		r.Every = word
	case "at", "in":
		// A date and a time may have a space between them.
		if clock, rest := job.Word(line); len(word) == len(time.DateOnly) && strings.Count(word, "-") == 2 {
			word, line = word+" "+clock, rest
		}
		r.At = word
	default:
		return r, fault.Invalid.New("usage: %s", addUsage)
	}
	next, _ := job.Word(line)
	if err := r.checkTimeEnded(next); err != nil {
		return r, err
	}
	return r, r.Read(line, map[string]job.Option{"time_zone": job.Text(&r.TimeZone), "zone": job.Text(&r.TimeZone), "if_missed": job.Text(&r.IfMissed)}, nil)
}

// command returns /schedule, which also shows and cancels the agent's wake-up.
func (ss *schedules) command() command.Command {
	return command.Command{
		Name: "schedule", Usage: "[add …|cancel-wake|show|run|pause|resume|remove name]", Summary: "what it does at set times, and how that went",
		Complete: job.Complete(ss.DB, table, "show", "run", "pause", "resume", "remove", "cancel-wake"),
		Run: func(_ context.Context, c command.Call) (string, error) {
			switch verb := c.Arg(0); {
			case verb == "" || verb == "list":
				return ss.overview(c.Agent)
			case verb == "cancel-wake":
				return ss.cancelWake(c.Agent)
			case verb == "add":
				_, rest := job.Word(c.Rest)
				r, err := readAdd(rest)
				if err != nil {
					return "", err
				}
				return ss.add(c.Agent, r)
			case len(c.Args) == 2:
				return ss.act(c.Agent, verb, c.Arg(1))
			}
			return "", command.ErrUsage
		},
		Ask: command.Ask{May: "pause or remove one, with approval", Effects: func(c command.Call) (policy.Effects, error) {
			if verb := c.Arg(0); verb != "pause" && verb != "remove" {
				return policy.Effects{}, errors.New("it may ask only to pause or remove a schedule")
			}
			return policy.Effects{Adjusts: true, Least: policy.Confirm}, nil
		}},
	}
}

func (ss *schedules) act(agent, verb, name string) (_ string, err error) {
	switch verb {
	case "remove":
		return name + " is removed.", ss.edit(agent, name, ss.remove)
	case "run":
		return name + " has been started.", ss.runNow(agent, name)
	case "pause", "resume":
		err = ss.pause(agent, name, verb == "pause")
	case "show":
	default:
		err = command.ErrUsage
	}
	if err != nil {
		return "", err
	}
	s, err := ss.get(agent, name)
	if verb != "show" {
		return ss.line(s), err
	}
	return ss.line(s) + "\n" + job.History(s.GetRuns(), zoneOf(s)), err
}

func (ss *schedules) overview(agent string) (string, error) {
	all, err := ss.list(store.Range{Prefix: store.Name(agent)})
	rows := make([]string, len(all))
	for i, s := range all {
		last := job.History(s.GetRuns(), zoneOf(s))
		if len(s.GetRuns()) > 0 {
			last = "last " + last
		}
		rows[i] = strings.Join([]string{s.GetName(), s.GetTimes(), nextRun(s), last}, "\t")
	}
	said := cmp.Or(command.Columns(rows), "There are no schedules. Ask the agent for one, or type "+addUsage)
	if due := ss.describeWake(agent); due != "" {
		said += "\nIt has asked to be woken " + due + "."
	}
	if hours := ss.Rota.Describe(); hours != "" {
		said += "\nThe rota: " + hours + "."
	}
	return said, err
}
