package hours

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// change is an edit of the rota. What it leaves out stays as it is.
type change struct {
	Enabled  *bool             `json:"enabled,omitempty"`
	TimeZone string            `json:"time_zone,omitempty" jsonschema:"Such as Europe/Berlin"`
	Hours    map[string]string `json:"hours,omitempty" jsonschema:"By day or range of days, such as {\"mon-fri\": \"09:00-17:30\", \"sat\": \"off\"}"`
}

func (c change) empty() bool { return c.Enabled == nil && c.TimeZone == "" && len(c.Hours) == 0 }

// after returns what a rota would become, or why it can't.
func (c change) after(old *squadv1.RotaSettings) (*squadv1.RotaSettings, error) {
	s := cmp.Or(proto.CloneOf(old), &squadv1.RotaSettings{})
	if c.Enabled != nil {
		s.Enabled = c.Enabled
	}
	if c.TimeZone != "" {
		s.TimeZone = &c.TimeZone
	}
	// Ranges go first, so that a day named by itself wins over one.
	for _, named := range slices.SortedFunc(maps.Keys(c.Hours), widestFirst) {
		days, err := readDays(named)
		if err != nil {
			return nil, err
		}
		for _, day := range days {
			*field(s, day) = new(c.Hours[named])
		}
	}
	if _, err := compile(s); err != nil {
		return nil, fault.Invalid.New("%w", err)
	}
	return s, nil
}

func widestFirst(a, b string) int {
	daysA, _ := readDays(a)
	daysB, _ := readDays(b)
	return cmp.Or(len(daysB)-len(daysA), strings.Compare(a, b))
}

// readDays reads "sat", "mon-fri" or "Monday,Thursday".
func readDays(said string) (days []time.Weekday, _ error) {
	find := func(word string) int {
		word = strings.TrimSpace(word)
		return slices.IndexFunc(week[:], func(d time.Weekday) bool {
			return len(word) >= 3 && strings.HasPrefix(strings.ToLower(d.String()), word)
		})
	}
	for part := range strings.SplitSeq(strings.ReplaceAll(strings.ToLower(said), "–", "-"), ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, last := find(from), find(to)
		if first < 0 || last < 0 {
			return nil, fault.Invalid.New("%.40q is not a day; write mon to sun, or a range such as mon-fri", part)
		}
		for i := range (last-first+len(week))%len(week) + 1 {
			days = append(days, week[(first+i)%len(week)])
		}
	}
	return days, nil
}

// apply makes a change, and describes the result.
func (r *Rota) apply(c change) (string, error) {
	if !c.empty() {
		err := r.cfg.Update(func(next *squadv1.Settings) (err error) {
			next.Rota, err = c.after(next.GetRota())
			return err
		})
		if err != nil {
			return "", err
		}
	}
	if said := r.Describe(); said != "" {
		return "Working hours: " + said + ". Outside them, schedules and triggers wait unless they set ignore_rota.", nil
	}
	return "The rota is off, so schedules and triggers run at any hour. It holds: " + timetable(r.cfg.Current().GetRota()) + ".", nil
}

// command returns /rota.
func (r *Rota) command() command.Command {
	return command.Command{
		Name: "rota", Usage: "[on|off|zone name|days hours]", Summary: "the working hours, outside which schedules and triggers wait",
		Run: func(_ context.Context, c command.Call) (string, error) {
			switch word := c.Arg(0); {
			case word == "":
				return r.apply(change{})
			case len(c.Args) == 1 && (word == "on" || word == "off"):
				return r.apply(change{Enabled: new(word == "on")})
			case len(c.Args) == 2 && word == "zone":
				return r.apply(change{TimeZone: c.Args[1]})
			}
			// The days can have spaces among them, so they go up to the hours.
			at := slices.IndexFunc(c.Args, func(word string) bool {
				return strings.EqualFold(word, "off") || strings.ContainsAny(word, "0123456789")
			})
			if at < 1 {
				return "", command.ErrUsage
			}
			edit := change{Hours: map[string]string{strings.Join(c.Args[:at], " "): strings.Join(c.Args[at:], " ")}}
			if c.Arg(at) != "off" {
				edit.Enabled = new(true)
			}
			return r.apply(edit)
		},
		Complete: command.OneOf("on", "off", "zone", "mon-fri", "sat-sun"),
	}
}

// tool returns manage_rota.
func (r *Rota) tool() *tool.Tool {
	outcome := func(c change) (*squadv1.RotaSettings, error) { return c.after(r.cfg.Current().GetRota()) }
	return tool.New(tool.Spec[change]{
		Name: "manage_rota", Effects: policy.Effects{Configures: true}, AlwaysAsks: "a change",
		Description: "Read the operator's working hours (no arguments), or change them. While the rota is enabled, schedules and triggers wait outside them.",
		Summary: func(c change) string {
			switch s, err := outcome(c); {
			case c.empty():
				return "read the rota"
			case err != nil:
				return "a change that is not valid"
			case s.GetEnabled():
				return "rota on: " + timetable(s)
			default:
				return "rota off: " + timetable(s)
			}
		},
		Pin: func(_ context.Context, _ string, c change) (change, error) {
			_, err := outcome(c)
			return c, err
		},
		EffectsOf: func(_ policy.Turn, c change) policy.Effects { return policy.ConfirmIf(!c.empty()) },
		Run: func(_ context.Context, _ tool.Call, c change) (tool.Result, error) {
			said, err := r.apply(c)
			return tool.Result{Text: said}, err
		},
	})
}
