// Package hours keeps the operator's working hours, which users know as the rota. They are settings.
package hours

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/tool"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const minutesInDay = 24 * 60

// week starts on Monday, unlike time.Weekday.
var week = [...]time.Weekday{time.Monday, time.Tuesday, time.Wednesday, time.Thursday, time.Friday, time.Saturday, time.Sunday}

// hours is a rota that has passed its checks.
type hours struct {
	enabled bool
	zone    *time.Location
	// open has each minute of the week on the wall clock, from Sunday.
	open [7 * minutesInDay]bool
}

// Rota says when it is working hours, by the current settings.
type Rota struct {
	Feature feature.Feature
	cfg     *settings.Store
	hours   atomic.Pointer[hours]
}

// New loads the rota, and has changes to it checked.
func New(cfg *settings.Store) (*Rota, error) {
	r := &Rota{cfg: cfg}
	r.Feature = feature.Feature{
		Tools: []*tool.Tool{r.tool()}, Commands: []command.Command{r.command()},
		Facts: []feature.Fact{{Label: "rota", Reveals: policy.Jobs, Tell: func(string) string { return r.Describe() }}},
	}
	return r, cfg.Follow(&r.hours, func(s *squadv1.Settings) (hours, error) { return compile(s.GetRota()) })
}

// Zone finds a time zone by its name. An empty one is the machine's.
func Zone(name string) (*time.Location, error) {
	if name = strings.TrimSpace(name); strings.EqualFold(name, "utc") {
		return time.UTC, nil
	}
	zone, err := time.LoadLocation(cmp.Or(name, "Local"))
	if err != nil {
		return nil, fault.Invalid.New("%.60q is not a time zone; write one like Europe/Berlin or America/New_York, with its capitals", name)
	}
	return zone, nil
}

// Clock formats a time for people, in its own zone.
func Clock(t time.Time) string {
	if t.Second() != 0 {
		return t.Format("Mon 2006-01-02 15:04:05 MST")
	}
	return t.Format("Mon 2006-01-02 15:04 MST")
}

func dayName(day time.Weekday) string { return strings.ToLower(day.String()[:3]) }

// field points at a day's hours within s.
func field(s *squadv1.RotaSettings, day time.Weekday) **string {
	return [...]**string{&s.Sun, &s.Mon, &s.Tue, &s.Wed, &s.Thu, &s.Fri, &s.Sat}[day]
}

// spans returns a day's hours as they were written, or "" for a day off.
func spans(s *squadv1.RotaSettings, day time.Weekday) string {
	if s == nil || *field(s, day) == nil {
		return ""
	}
	if said := strings.TrimSpace(**field(s, day)); !strings.EqualFold(said, "off") {
		return said
	}
	return ""
}

func compile(s *squadv1.RotaSettings) (h hours, _ error) {
	zone, err := Zone(s.GetTimeZone())
	if err != nil {
		return h, fmt.Errorf("rota.time_zone: %w", err)
	}
	h.enabled, h.zone = s.GetEnabled(), zone
	for _, day := range week {
		for _, span := range strings.FieldsFunc(spans(s, day), func(r rune) bool { return r == ',' }) {
			from, to, ok := readSpan(span)
			if !ok {
				return h, fmt.Errorf(`rota.%s: %.40q is not a span of hours; write "09:00-17:30", several with commas between them, or "off"`, dayName(day), span)
			}
			for minute := from; minute <= to; minute++ {
				h.open[(int(day)*minutesInDay+minute)%len(h.open)] = true
			}
		}
	}
	if h.enabled && !slices.Contains(h.open[:], true) {
		return h, errors.New(`the rota has no hours, so nothing would ever run; give it some, as in /rota mon-fri 09:00-17:30`)
	}
	return h, nil
}

// readSpan returns the first and last minute, counted from the midnight before the first.
func readSpan(span string) (from, to int, ok bool) {
	first, last, _ := strings.Cut(strings.NewReplacer("–", "-", "24:00", "23:59").Replace(span), "-")
	start, startErr := time.Parse("15:04", strings.TrimSpace(first))
	end, endErr := time.Parse("15:04", strings.TrimSpace(last))
	if from, to = minuteOf(start), minuteOf(end); to < from {
		to += minutesInDay
	}
	return from, to, startErr == nil && endErr == nil
}

func minuteOf(t time.Time) int { return t.Hour()*60 + t.Minute() }

func (h *hours) contains(t time.Time) bool {
	t = t.In(h.zone)
	return !h.enabled || h.open[int(t.Weekday())*minutesInDay+minuteOf(t)]
}

// Open says whether t is within working hours. Every moment is while the rota is off.
func (r *Rota) Open(t time.Time) bool { return r.hours.Load().contains(t) }

// Opens returns the first working moment from t on, in the rota's zone.
func (r *Rota) Opens(t time.Time) time.Time {
	h := r.hours.Load()
	// Stepping through real time is right whatever the clocks do on the way.
	for !h.contains(t) {
		t = t.Truncate(time.Minute).Add(time.Minute)
	}
	return t.In(h.zone)
}

// Location returns the rota's time zone, which is the operator's even while the rota is off.
func (r *Rota) Location() *time.Location { return r.hours.Load().zone }

// Describe returns the hours and whether they are open now, or "" while it is off.
func (r *Rota) Describe() string {
	s, now := r.cfg.Current().GetRota(), time.Now()
	switch {
	case !s.GetEnabled():
		return ""
	case r.Open(now):
		return timetable(s) + "; open now"
	}
	return timetable(s) + "; closed until " + Clock(r.Opens(now))
}

// timetable joins days in a row that have the same hours.
func timetable(s *squadv1.RotaSettings) string {
	var parts []string
	for first, last := 0, 0; first < len(week); first = last + 1 {
		said, days := spans(s, week[first]), dayName(week[first])
		for last = first; last+1 < len(week) && spans(s, week[last+1]) == said; {
			last++
		}
		if last > first {
			days += "-" + dayName(week[last])
		}
		if said != "" {
			parts = append(parts, days+" "+said)
		}
	}
	return fmt.Sprintf("%s (%s)", cmp.Or(strings.Join(parts, "; "), "no hours"), cmp.Or(s.GetTimeZone(), "the machine's time"))
}
