package schedule

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"pgregory.net/rapid"

	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Among them are changes at midnight, of half an hour and of two hours, and offsets of 45 minutes.
var zones = strings.Fields(`America/New_York Europe/Berlin Australia/Lord_Howe America/Santiago America/Havana
	Pacific/Chatham Africa/Casablanca Antarctica/Troll America/Nuuk Asia/Kathmandu UTC`)

// field draws a cron field, and the values that it stands for.
func field(t *rapid.T, name string, least, most int) (string, func(int) bool) {
	a := rapid.IntRange(least, most).Draw(t, name)
	b := rapid.IntRange(a, most).Draw(t, name+" to")
	switch rapid.IntRange(0, 3).Draw(t, name+" form") {
	case 0:
		return "*", func(int) bool { return true }
	case 1:
		return fmt.Sprint(a, ",", b), func(n int) bool { return n == a || n == b }
	case 2:
		return fmt.Sprint(a, "-", b), func(n int) bool { return a <= n && n <= b }
	}
	return fmt.Sprint("*/", a+1), func(n int) bool { return (n-least)%(a+1) == 0 }
}

// A cron line's times are compared with watching the zone's clock minute by minute, around a change.
func TestCronRunsWhenTheClockFirstShowsItsTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		minutes, minute := field(t, "minute", 0, 58)
		hours, hour := field(t, "hour", 0, 22)
		if rapid.Bool().Draw(t, "late") {
			hours, hour = "23", func(n int) bool { return n == 23 }
		}
		days, weekday := "*", func(int) bool { return true }
		if rapid.Bool().Draw(t, "some days") {
			n := rapid.SampledFrom([]int{0, 6, 1}).Draw(t, "weekday")
			days, weekday = fmt.Sprint(n), func(d int) bool { return d == n }
		}
		when, err := readTimes(&squadv1.Schedule{
			TimeZone: rapid.SampledFrom(zones).Draw(t, "zone"),
			When:     &squadv1.Schedule_Cron{Cron: fmt.Sprint(minutes, " ", hours, " * * ", days)},
		})
		if err != nil {
			t.Fatal(err)
		}
		from := time.Date(2025, time.Month(rapid.IntRange(1, 48).Draw(t, "month")), 1, 0, 0, 0, 0, when.zone)
		if _, change := from.ZoneBounds(); !change.IsZero() {
			from = change.Add(-day).Truncate(time.Minute)
		}
		until := from.Add(2 * day)

		matches := func(wall time.Time) bool {
			return minute(wall.Minute()) && hour(wall.Hour()) && weekday(int(wall.Weekday()))
		}
		hourly := true
		for h := range 24 {
			hourly = hourly && hour(h)
		}
		var want []time.Time
		for at, reached := from.Add(time.Minute), reading(from, when.zone); !at.After(until); at = at.Add(time.Minute) {
			wall := reading(at, when.zone)
			due := hourly && matches(wall)
			for reached.Before(wall) {
				reached = reached.Add(time.Minute)
				due = due || matches(reached)
			}
			if due {
				want = append(want, at)
			}
		}

		var got []time.Time
		for at := when.next(from); !at.After(until); at = when.next(at) {
			got = append(got, at)
		}
		if !slices.EqualFunc(got, want, time.Time.Equal) {
			t.Fatalf("got %d times, want %d:\n%v\n%v", len(got), len(want), got, want)
		}
		// A plane that was down comes back at any moment, and neither repeats a time nor loses one.
		if len(want) > 1 {
			now := want[0].Add(time.Duration(rapid.Int64Range(0, int64(want[len(want)-1].Sub(want[0])/time.Second)-1).Draw(t, "down")) * time.Second)
			passed := slices.IndexFunc(want, now.Before)
			if count, next := when.catchUp(want[0], now); count != passed || !next.Equal(want[passed]) {
				t.Fatalf("at %v it counts %d and goes on at %v, want %d and %v", now, count, next, passed, want[passed])
			}
		}
	})
}

func TestAnIntervalKeepsItsBeatThroughDowntime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		days, seconds := rapid.IntRange(0, 30).Draw(t, "days"), rapid.IntRange(1, 100_000).Draw(t, "seconds")
		when, err := readTimes(&squadv1.Schedule{TimeZone: rapid.SampledFrom(zones).Draw(t, "zone"), When: &squadv1.Schedule_Every{Every: fmt.Sprintf("%dd %ds", days, seconds)}})
		if err != nil {
			t.Fatal(err)
		}
		every := time.Duration(days)*day + time.Duration(seconds)*time.Second
		due := time.Date(2027, 3, 1, 0, 0, 0, 0, when.zone)
		whole, late := rapid.IntRange(0, 1000).Draw(t, "whole"), time.Duration(rapid.Int64Range(0, int64(every)-1).Draw(t, "late"))
		now := due.Add(time.Duration(whole)*every + late)
		count, next := when.catchUp(due, now)
		if count != whole+1 || next.Sub(now) != every-late || !when.dueWithin(late, now, next) || when.dueWithin(late-1, now, next) {
			t.Fatalf("it counts %d and goes on at %v", count, next)
		}
	})
}
