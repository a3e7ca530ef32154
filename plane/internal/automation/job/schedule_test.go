package job_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/squadplane/squad/plane/internal/automation/job"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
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
		{"a day or a weekday", "UTC", monday, `cron "0 9 5 * WED"`, 72, "05 09:00 UTC, 06 09:00 UTC"},
	} {
		t.Run(c.name, func(t *testing.T) {
			story(t, c.from, func(t *testing.T, p *fixture) {
				zone, err := time.LoadLocation(c.zone)
				must(t, err)
				p.do("/schedule add x " + c.when + " zone=" + c.zone + " go")
				pass(100 * time.Minute)
				p.down(0)
				pass(c.hours*time.Hour - 100*time.Minute)
				p.expectTurns(zone, c.want)
			})
		})
	}
}

func TestAfterDowntimeEachJobRunsOnceOrSaysThatItMissed(t *testing.T) {
	story(t, monday, func(t *testing.T, p *fixture) {
		for i := range 13 {
			p.do(fmt.Sprintf("/schedule add job%d cron 0 * * * * go", i))
		}
		p.do("/schedule add skips every 1h if_missed=skip later")
		p.do("/schedule add stale in 1h if_missed=2h never")
		p.do("/schedule add recent at 2027-01-04T04:00 if_missed=2h go")
		p.down(5*time.Hour + 10*time.Second)
		p.down(0)
		p.expectTurns(time.UTC, strings.Repeat("04 05:00 UTC, ", 13)+"04 05:00 UTC")
		contains(t, p.do("/schedule show job7"), "next Mon 2027-01-04 06:00 UTC", "done: heard: go", "01:00 UTC  missed ×4")
		contains(t, p.do("/schedule show skips"), "missed ×5", "next Mon 2027-01-04 06:00 UTC")
		contains(t, p.do("/schedule show stale"), "missed: the plane was not running", "no time left")
		contains(t, p.do("/schedule show recent"), "done")
		pass(time.Hour)
		contains(t, p.do("/schedule show skips"), "done: heard: later")
	})
}

func TestRunsNeverOverlapAndTheirOutcomeIsTheTrueOne(t *testing.T) {
	story(t, monday, func(t *testing.T, p *fixture) {
		p.do("/schedule add ship every 1m deliver=telegram call deploy {}")
		pass(30 * time.Minute)
		p.down(0)
		contains(t, p.do("/schedule show ship"), "running: it waits on a card", "skipped ×29")
		contains(t, p.do("/schedule"), "running: it waits on a card")
		contains(t, p.try("/schedule run ship"), "has not finished")
		p.approve()
		p.expect("ran deploy", "answer telegram//: result: deploy is done")
		contains(t, p.do("/schedule"), "done: result: deploy is done")

		p.model.SetScript(fakemodel.Sequence(fakemodel.Fail(400, "no such model")))
		pass(time.Minute)
		contains(t, p.do("/schedule"), "failed: ", "no such model")
		p.expect("failure telegram//: scout could not finish schedule:ship")

		p.model.SetScript(fakemodel.Sequence(fakemodel.Say("fine")))
		p.do("/limit 0.000001")
		pass(time.Minute)
		contains(t, p.do("/schedule"), "running: At the spending ceiling")
		p.do("/schedule pause ship")
		p.do("/limit 5")
		pass(time.Hour)
		p.expect("pause telegram//: scout has paused schedule:ship", "answer telegram//: fine")

		p.do("/schedule run ship")
		contains(t, p.do("/schedule resume ship"), "next Mon 2027-01-04 01:33 UTC")
		p.do("/schedule remove ship")
		pass(time.Hour)
		p.expect("answer telegram//: fine")
	})
}

func TestANightlyReportRunsUnattendedOnTheTermsOfItsCard(t *testing.T) {
	story(t, monday, func(t *testing.T, p *fixture) {
		p.hear(socket, `call create_schedule {"name":"Nightly","cron":"0 2 * * *","prompt":"call deploy {}","fresh":true,`+
			`"deliver":"ops@example.com","approve_tools":["deploy"],"approve_hosts":["example.org"]}`)
		contains(t, p.card().GetTitle(), "0 2 * * *", "approved: deploy, example.org", "ops@example.com", "fresh")
		contains(t, p.approve(), "next Mon 2027-01-04 02:00 UTC")
		pass(2 * time.Hour)
		p.expect("ran deploy", "answer email//ops@example.com: result: deploy is done")
		if requests := p.model.Requests(); len(requests[2].Messages) != 1 || requests[2].System != requests[0].System {
			t.Errorf("the run did not start fresh under the same prompt: %v", requests[2].Messages)
		}
		contains(t, p.notices(), "schedule:nightly ran by itself (/history open 2): result: deploy is done")

		// The approval is the schedule's, and the conversation is the operator's again.
		p.hear(socket, "call deploy {}")
		contains(t, fmt.Sprint(p.entries()), "create_schedule")
		if p.expect(); p.card() == nil {
			t.Error("the standing approval outlived its turn")
		}
	})
}

func TestOnlyTheConsoleMakesStandingAutomation(t *testing.T) {
	story(t, monday, func(t *testing.T, p *fixture) {
		for _, call := range []string{`create_schedule {"name":"x","every":"1m","prompt":"go"}`, `manage_triggers {"action":"list"}`, `manage_rota {"enabled":false}`} {
			contains(t, p.hear(paired, "call "+call), "only a turn that the operator started at the console")
			p.do("/schedule add sly in 1s call " + call)
			pass(time.Second)
			contains(t, p.do("/schedule"), "done: result: Not run")
		}
	})
}

func TestABadScheduleComesBackWithItsReason(t *testing.T) {
	story(t, monday, func(t *testing.T, p *fixture) {
		p.do("/schedule add taken every 1w2h go")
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
			contains(t, p.try("/schedule add "+line), "error: ", want)
		}
		contains(t, p.try("/schedule run takne"), `did you mean "taken"`)
		contains(t, p.do("/schedule"), "next Mon 2027-01-11 02:00 UTC")
	})
}

func TestAPurgedAgentsJobsDoNotPassToTheNextOfItsName(t *testing.T) {
	story(t, monday, func(t *testing.T, p *fixture) {
		p.do("/schedule add x every 1m go")
		p.do("/webhook add ci")
		p.do("/trigger add x webhook go")
		p.hear(socket, `call wake_me {"seconds":60,"note":"go"}`)
		must(t, p.Agents.Remove(t.Context(), scout, true))
		_, err := p.Agents.Create(scout, nil)
		must(t, err)
		pass(time.Hour)
		p.expectTurns(time.UTC, "")
		contains(t, p.do("/schedule")+p.do("/trigger")+p.do("/webhook"), "no schedules", "no triggers", "no hooks")
		lacks(t, fmt.Sprint(p.Secrets.List()), "WEBHOOK_CI")
	})
}

func TestAWakeUpComesOnceAsDataAndAnswersWhereTheConversationWas(t *testing.T) {
	story(t, monday, func(t *testing.T, p *fixture) {
		wake := func(seconds int) fakemodel.Response {
			return fakemodel.Call("wake_me", fmt.Sprintf(`{"seconds":%d,"note":"look at the build"}`, seconds))
		}
		p.model.SetScript(fakemodel.Sequence(wake(0), wake(40*24*3600), wake(600), wake(5), fakemodel.Say("later")))
		contains(t, p.hear(paired, "watch the build"), "already asked")
		p.down(time.Minute)
		if due := p.Agents.Get(scout).GetNextWake().AsTime(); time.Until(due) != 9*time.Minute {
			t.Errorf("it shows a wake-up at %v", due)
		}
		p.model.SetScript(obey)
		p.down(time.Hour)
		contains(t, p.told(), `source="wake"`, "look at the build", "not from the operator")
		p.down(time.Hour)
		p.expect("answer telegram/7/owner: later", "answer telegram/7/owner: heard: look at the build")

		p.do("/schedule add sooner in 30s go")
		lacks(t, p.do("/schedule"), "woken")
		p.hear(socket, `call wake_me {"seconds":60,"note":"first"}`)
		contains(t, p.do("/schedule"), "woken Mon 2027-01-04 02:02 UTC")
		pass(time.Second)
		contains(t, p.hear(socket, `call wake_me {"seconds":90,"note":"second"}`), "replaces")
		contains(t, p.hear(socket, "call cancel_wake {}"), "cancelled")
		pass(time.Hour)
		if lacks(t, p.told(), "<data-"); p.Agents.Get(scout).GetNextWake() != nil {
			t.Error("a wake-up is still shown")
		}
	})
}

func TestAWakeUpKeepsItsTurnsLimitsAndNoneOfItsApprovals(t *testing.T) {
	story(t, monday, func(t *testing.T, p *fixture) {
		p.do(`/schedule add a in 1s fresh=yes tools=wake_me call wake_me {"seconds":1,"note":"call deploy {}"}`)
		pass(2 * time.Second)
		contains(t, p.told(), "not among the tools of this turn")
		if n := len(p.model.Requests()[2].Messages); n != 5 {
			t.Errorf("it woke to %d messages, not to the conversation that it had left", n)
		}
		p.do(`/schedule add b in 1s approve_tools=deploy call wake_me {"seconds":1,"note":"call deploy {}"}`)
		pass(2 * time.Second)
		if p.expect(); p.card() == nil {
			t.Error("the wake-up did not have to ask")
		}
	})
}

func FuzzReadKeepsTheEndOfTheLineAsThePrompt(f *testing.F) {
	for _, seed := range []string{"", "fresh=yes go", `subject~"a b" tools=x,y  do it`, "a=", `from~'x`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		var a job.Args
		if err := a.Read(line, nil, map[string]string{}); err == nil && !strings.HasSuffix(line, a.Prompt) {
			t.Errorf("%q gave the prompt %q", line, a.Prompt)
		}
	})
}
