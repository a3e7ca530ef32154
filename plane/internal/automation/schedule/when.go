package schedule

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"

	"github.com/squadplane/squad/plane/internal/automation/hours"
	"github.com/squadplane/squad/plane/internal/base/fault"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	day = 24 * time.Hour
	// maxCounted bounds the work of counting what a long downtime missed.
	maxCounted = 10_000
)

// times is a schedule's times, of which one kind is set.
type times struct {
	zone  *time.Location
	cron  *cron.SpecSchedule
	every time.Duration
	at    time.Time
}

func readTimes(s *squadv1.Schedule) (t times, err error) {
	if t.zone, err = hours.Zone(s.GetTimeZone()); err != nil {
		return t, err
	}
	switch when := s.GetWhen().(type) {
	case *squadv1.Schedule_Cron:
		t.cron, err = readCron(when.Cron)
	case *squadv1.Schedule_Every:
		t.every, err = readLength(when.Every)
	case *squadv1.Schedule_At:
		t.at, err = readMoment(when.At, t.zone)
	default:
		err = fault.Invalid.New("say when it runs, with exactly one of cron, every and at")
	}
	return t, err
}

func readCron(line string) (*cron.SpecSchedule, error) {
	const hint = `write minute, hour, day, month and weekday, as in "0 8 * * mon-fri"`
	if len(line) > 500 || strings.Contains(line, "=") {
		return nil, fault.Invalid.New("%.60q is not a cron line; %s, and give the time zone apart", line, hint)
	}
	// Like every crontab, and unlike the library's default, a day and a weekday each suffice.
	parser := cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.Extended | cron.DowOrDom)
	parsed, err := parser.WithMaxSearchYears(9).Parse(strings.TrimSpace(line))
	if err != nil {
		return nil, fault.Invalid.New("%.60q is not a cron line (%w); %s", line, err, hint)
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return nil, fault.Invalid.New("%.60q is not a cron line; for an interval, use every", line)
	}
	return spec, nil
}

var wholeDays = regexp.MustCompile(`^(\d{1,4})([dw])(.*)$`)

// readLength reads Go's lengths of time, and days or weeks before them.
func readLength(said string) (time.Duration, error) {
	if strings.Trim(said, "0123456789 ") == "M" {
		return 0, fault.Invalid.New(`%.40q could be minutes or months; write m for minutes, or a cron line such as "@monthly"`, said)
	}
	var days time.Duration
	rest := strings.ToLower(strings.ReplaceAll(said, " ", ""))
	if m := wholeDays.FindStringSubmatch(rest); m != nil {
		n, _ := strconv.Atoi(m[1]) // at most four digits
		if days, rest = time.Duration(n)*day, "0s"+m[3]; m[2] == "w" {
			days *= 7
		}
	}
	d, err := time.ParseDuration(rest)
	if d += days; err != nil || d < time.Second || d > 3660*day {
		return 0, fault.Invalid.New(`%.40q is not a length of time from a second to ten years; write one like "90s", "15m", "2h" or "1d"`, said)
	}
	return d, nil
}

func readMoment(said string, zone *time.Location) (time.Time, error) {
	stamp := strings.Replace(strings.ToUpper(strings.TrimSpace(said)), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00"} {
		if t, err := time.Parse(layout, stamp); err == nil {
			return t, nil
		}
	}
	for _, layout := range []string{"2006-01-02T15:04", "2006-01-02T15:04:05"} {
		if wall, err := time.Parse(layout, stamp); err == nil {
			return firstAt(wall, zone), nil
		}
	}
	if d, err := readLength(said); err == nil {
		return time.Now().Add(d), nil
	}
	return time.Time{}, fault.Invalid.New(`%.60q is not a time; write one like "2027-03-01T09:00", or a delay like "20m"`, said)
}

// firstAt returns the first moment at which a zone's clocks have reached a reading, given as UTC:
// the earlier of two when they go back, and the end of the gap when they jump over it.
func firstAt(wall time.Time, zone *time.Location) time.Time {
	offsetAt := func(t time.Time) time.Duration {
		_, seconds := t.In(zone).Zone()
		return time.Duration(seconds) * time.Second
	}
	before, after := offsetAt(wall.Add(-day)), offsetAt(wall.Add(day))
	for _, offset := range []time.Duration{before, after} {
		if t := wall.Add(-offset); offsetAt(t) == offset {
			return t
		}
	}
	_, jump := wall.Add(-after).In(zone).ZoneBounds()
	return jump
}

// reading is what a zone's clocks show at t, as a time in UTC.
func reading(t time.Time, zone *time.Location) time.Time {
	_, offset := t.In(zone).Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// next returns the first time after a moment, or zero. An interval counts from that moment.
func (t times) next(after time.Time) time.Time {
	switch {
	case t.every > 0:
		return after.Add(t.every)
	case t.cron != nil:
		return t.nextCron(after)
	case t.at.After(after):
		return t.at
	}
	return time.Time{}
}

// nextCron walks the readings of a clock that never changes, so that each comes exactly once.
func (t times) nextCron(after time.Time) (next time.Time) {
	for wall := t.cron.Next(reading(after, t.zone)); !wall.IsZero(); wall = t.cron.Next(wall) {
		if at := firstAt(wall, t.zone); at.After(after) {
			next = at
			break
		}
	}
	// A line for every hour is about elapsed time, and runs through the repeated hour as well.
	const everyHour = 1<<24 - 1
	if t.cron.Hour&everyHour == everyHour {
		for at := after.Truncate(time.Minute).Add(time.Minute); at.Before(next) && at.Sub(after) <= time.Hour; at = at.Add(time.Minute) {
			if wall := reading(at, t.zone); t.cron.Minute>>wall.Minute()&1 == 1 && t.cron.Next(wall.Add(-time.Second)).Equal(wall) {
				return at
			}
		}
	}
	return next
}

// catchUp counts the times from due, which has come, up to now. It returns the first one after now.
func (t times) catchUp(due, now time.Time) (count int, next time.Time) {
	if t.every > 0 {
		n := now.Sub(due)/t.every + 1
		return int(n), due.Add(n * t.every)
	}
	for at := due; !at.IsZero() && !at.After(now) && count < maxCounted; at = t.next(at) {
		count++
	}
	return count, t.next(now)
}

// dueWithin says whether one of the times up to now is no older than limit. next is catchUp's.
func (t times) dueWithin(limit time.Duration, now, next time.Time) bool {
	if t.every > 0 {
		return now.Sub(next.Add(-t.every)) <= limit
	}
	at := t.next(now.Add(-limit - time.Nanosecond))
	return !at.IsZero() && !at.After(now)
}

func (t times) describe(s *squadv1.Schedule) string {
	switch {
	case t.cron == nil && t.every == 0:
		return "once, " + hours.Clock(t.at.In(t.zone).Truncate(time.Second))
	case t.cron == nil:
		return "every " + s.GetEvery()
	case t.zone == time.Local:
		return fmt.Sprintf("cron %s (the machine's time)", s.GetCron())
	}
	return fmt.Sprintf("cron %s (%s)", s.GetCron(), t.zone)
}
