package schedule_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/story"
)

func TestTimesAreRightAcrossDaylightSaving(t *testing.T) {
	const spring, autumn = "2027-03-14T00:00:00-05:00", "2027-11-07T00:00:00-04:00"
	for _, c := range []struct {
		name, zone, from, when string
		hours                  time.Duration
		want                   string
	}{
		{"a repeated time comes once", "America/New_York", autumn, "cron 30 1 * * *", 28, "07 01:30 EDT, 08 01:30 EST"},
		{"a missing time comes after the gap", "America/New_York", spring, "cron 30 2 * * *", 28, "14 03:00 EDT, 15 02:30 EDT"},
		{"two missing times come as one", "America/New_York", spring, "cron 15,45 2 * * *", 4, "14 03:00 EDT"},
		{"an interval in spring", "America/New_York", spring, "every 2h", 4, "14 03:00 EDT, 14 05:00 EDT"},
		{"an interval in autumn", "America/New_York", autumn, "every 2h", 4, "07 01:00 EST, 07 03:00 EST"},
		{"hourly leaves no hole", "America/New_York", autumn, "cron @hourly", 3, "07 01:00 EDT, 07 01:00 EST, 07 02:00 EST"},
		{"a one-shot in the gap", "America/New_York", spring, "at 2027-03-14 02:30", 4, "14 03:00 EDT"},
		{"a gap of half an hour", "Australia/Lord_Howe", "2027-10-03T00:00:00+10:30", "cron 15 2 * * *", 4, "03 02:30 +11"},
		{"a day or a weekday", "UTC", story.Monday, `cron "0 9 5 * WED"`, 72, "05 09:00 UTC, 06 09:00 UTC"},
	} {
		t.Run(c.name, func(t *testing.T) {
			story.Run(t, c.from, func(t *testing.T, p *story.Plane) {
				zone, err := time.LoadLocation(c.zone)
				planetest.Must(t, err)
				p.Do("/schedule add x " + c.when + " zone=" + c.zone + " go")
				story.Pass(100 * time.Minute)
				p.Down(0)
				story.Pass(c.hours*time.Hour - 100*time.Minute)
				p.ExpectTurns(zone, c.want)
			})
		})
	}
}

func TestAfterDowntimeEachJobRunsOnceOrSaysThatItMissed(t *testing.T) {
	story.Run(t, story.Monday, func(t *testing.T, p *story.Plane) {
		for i := range 13 {
			p.Do(fmt.Sprintf("/schedule add job%d cron 0 * * * * go", i))
		}
		p.Do("/schedule add skips every 1h if_missed=skip later")
		p.Do("/schedule add stale in 1h if_missed=2h never")
		p.Do("/schedule add recent at 2027-01-04T04:00 if_missed=2h go")
		p.Down(5*time.Hour + 10*time.Second)
		p.Down(0)
		p.ExpectTurns(time.UTC, strings.Repeat("04 05:00 UTC, ", 13)+"04 05:00 UTC")
		planetest.Contains(t, p.Do("/schedule show job7"), "next Mon 2027-01-04 06:00 UTC", "done: heard: go", "01:00 UTC  missed ×4")
		planetest.Contains(t, p.Do("/schedule show skips"), "missed ×5", "next Mon 2027-01-04 06:00 UTC")
		planetest.Contains(t, p.Do("/schedule show stale"), "missed: the plane was not running", "no time left")
		planetest.Contains(t, p.Do("/schedule show recent"), "done")
		story.Pass(time.Hour)
		planetest.Contains(t, p.Do("/schedule show skips"), "done: heard: later")
	})
}

func TestANightlyReportRunsUnattendedOnTheTermsOfItsCard(t *testing.T) {
	story.Run(t, story.Monday, func(t *testing.T, p *story.Plane) {
		p.Hear(story.Socket, `call create_schedule {"name":"Nightly","cron":"0 2 * * *","prompt":"call deploy {}","fresh":true,`+
			`"deliver":"ops@example.com","approve_tools":["deploy"],"approve_hosts":["example.org"]}`)
		planetest.Contains(t, p.Card().GetTitle(), "0 2 * * *", "approved: deploy, example.org", "ops@example.com", "fresh")
		planetest.Contains(t, p.Approve(), "next Mon 2027-01-04 02:00 UTC")
		story.Pass(2 * time.Hour)
		p.Expect("ran deploy", "answer email//ops@example.com: result: deploy is done")
		if requests := p.Model.Requests(); len(requests[2].Messages) != 1 || requests[2].System != requests[0].System {
			t.Errorf("the run did not start fresh under the same prompt: %v", requests[2].Messages)
		}
		planetest.Contains(t, p.Notices(), "schedule:nightly ran by itself (/history open 2): result: deploy is done")

		// The approval is the schedule's, and the conversation is the operator's again.
		p.Hear(story.Socket, "call deploy {}")
		planetest.Contains(t, fmt.Sprint(p.Entries()), "create_schedule")
		if p.Expect(); p.Card() == nil {
			t.Error("the standing approval outlived its turn")
		}
	})
}

func TestABadScheduleComesBackWithItsReason(t *testing.T) {
	story.Run(t, story.Monday, func(t *testing.T, p *story.Plane) {
		p.Do("/schedule add taken every 1w2h go")
		for line, want := range map[string]string{
			"x cron 61 * * * * go":                    "not a cron line",
			"x cron 0 0 30 2 * go":                    "would never run",
			"x cron 0 8 * * go":                       "not a cron line",
			"x every soon go":                         "not a length of time",
			"x every 0s go":                           "not a length of time",
			"x at 2020-01-01T00:00 go":                "would never run",
			"x every 1h":                              "nothing to do",
			"x every 1h zone=Mars/Base go":            "not a time zone",
			"x every 1h delivr=telegram go":           `did you mean "deliver"`,
			"x every 1h deliver=pigeon go":            "neither",
			"x every 1h fresh=maybe go":               "yes or no",
			"x every 1h if_missed=panic go":           "if_missed",
			"x every 1h approve_tools=deplyo go":      `did you mean "deploy"`,
			"x every 1h approve_tools=manage_rota go": "changes the configuration",
			"../x every 1h go":                        "cannot be a name",
			"TAKEN every 1h go":                       "already a schedule",
			"x every 1M go":                           "minutes or months",
			"x every 2h 30m go":                       "as one word",
			"x at 2030-03-01 9:00 pm go":              "24-hour clock",
			"x at 2030-03-01 09:00 CET go":            "zone=",
			"x cron 0 0 8 * * MON-FRI go":             "is a sixth",
			"x every 1h go tools=diagnose":            "after the prompt has begun",
			"x sometimes":                             "usage",
		} {
			planetest.Contains(t, p.Try("/schedule add "+line), "error: ", want)
		}
		planetest.Contains(t, p.Try("/schedule run takne"), `did you mean "taken"`)
		planetest.Contains(t, p.Do("/schedule"), "next Mon 2027-01-11 02:00 UTC")
	})
}
