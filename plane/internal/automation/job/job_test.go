package job_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
	"github.com/squadplane/squad/plane/planetest/story"
)

func TestRunsNeverOverlapAndTheirOutcomeIsTheTrueOne(t *testing.T) {
	story.Run(t, story.Monday, func(t *testing.T, p *story.Plane) {
		p.Do("/schedule add ship every 1m deliver=telegram call deploy {}")
		story.Pass(30 * time.Minute)
		p.Down(0)
		planetest.Contains(t, p.Do("/schedule show ship"), "running: it waits on a card", "skipped ×29")
		planetest.Contains(t, p.Do("/schedule"), "running: it waits on a card")
		planetest.Contains(t, p.Try("/schedule run ship"), "has not finished")
		p.Approve()
		p.Expect("ran deploy", "answer telegram//: result: deploy is done")
		planetest.Contains(t, p.Do("/schedule"), "done: result: deploy is done")

		p.Model.SetScript(fakemodel.Sequence(fakemodel.Fail(400, "no such model")))
		story.Pass(time.Minute)
		planetest.Contains(t, p.Do("/schedule"), "failed: ", "no such model")
		p.Expect("failure telegram//: scout could not finish schedule:ship")

		p.Model.SetScript(fakemodel.Sequence(fakemodel.Say("fine")))
		p.Do("/limit 0.000001")
		story.Pass(time.Minute)
		planetest.Contains(t, p.Do("/schedule"), "running: At the spending ceiling")
		p.Do("/schedule pause ship")
		p.Do("/limit 5")
		story.Pass(time.Hour)
		p.Expect("pause telegram//: scout has paused schedule:ship", "answer telegram//: fine")

		p.Do("/schedule run ship")
		planetest.Contains(t, p.Do("/schedule resume ship"), "next Mon 2027-01-04 01:33 UTC")
		p.Do("/schedule remove ship")
		story.Pass(time.Hour)
		p.Expect("answer telegram//: fine")
	})
}

func TestOnlyTheConsoleMakesStandingAutomation(t *testing.T) {
	story.Run(t, story.Monday, func(t *testing.T, p *story.Plane) {
		for _, call := range []string{`create_schedule {"name":"x","every":"1m","prompt":"go"}`, `manage_triggers {"action":"list"}`, `manage_rota {"enabled":false}`} {
			planetest.Contains(t, p.Hear(story.Paired, "call "+call), "only a turn that the operator started at the console")
			p.Do("/schedule add sly in 1s call " + call)
			story.Pass(time.Second)
			planetest.Contains(t, p.Do("/schedule"), "done: result: Not run")
		}
	})
}

func TestAPurgedAgentsJobsDoNotPassToTheNextOfItsName(t *testing.T) {
	story.Run(t, story.Monday, func(t *testing.T, p *story.Plane) {
		p.Do("/schedule add x every 1m go")
		p.Do("/webhook add ci")
		p.Do("/trigger add x webhook go")
		p.Hear(story.Socket, `call wake_me {"seconds":60,"note":"go"}`)
		planetest.Must(t, p.Agents.Remove(t.Context(), story.Scout, true))
		_, err := p.Agents.Create(story.Scout, nil)
		planetest.Must(t, err)
		story.Pass(time.Hour)
		p.ExpectTurns(time.UTC, "")
		planetest.Contains(t, p.Do("/schedule")+p.Do("/trigger")+p.Do("/webhook"), "no schedules", "no triggers", "no hooks")
		planetest.Lacks(t, fmt.Sprint(p.Secrets.List()), "WEBHOOK_CI")
	})
}
