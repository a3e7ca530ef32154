package schedule_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
	"github.com/squadplane/squad/plane/planetest/story"
)

func TestAWakeUpComesOnceAsDataAndAnswersWhereTheConversationWas(t *testing.T) {
	story.Run(t, story.Monday, func(t *testing.T, p *story.Plane) {
		wake := func(seconds int) fakemodel.Response {
			return fakemodel.Call("wake_me", fmt.Sprintf(`{"seconds":%d,"note":"look at the build"}`, seconds))
		}
		p.Model.SetScript(fakemodel.Sequence(wake(0), wake(40*24*3600), wake(600), wake(5), fakemodel.Say("later")))
		planetest.Contains(t, p.Hear(story.Paired, "watch the build"), "already asked")
		p.Down(time.Minute)
		if due := p.Agents.Get(story.Scout).GetNextWake().AsTime(); time.Until(due) != 9*time.Minute {
			t.Errorf("it shows a wake-up at %v", due)
		}
		p.Model.SetScript(story.Obey)
		p.Down(time.Hour)
		planetest.Contains(t, p.Told(), `source="wake"`, "look at the build", "not from the operator")
		p.Down(time.Hour)
		p.Expect("answer telegram/7/owner: later", "answer telegram/7/owner: heard: look at the build")

		p.Do("/schedule add sooner in 30s go")
		planetest.Lacks(t, p.Do("/schedule"), "woken")
		p.Hear(story.Socket, `call wake_me {"seconds":60,"note":"first"}`)
		planetest.Contains(t, p.Do("/schedule"), "woken Mon 2027-01-04 02:02 UTC")
		story.Pass(time.Second)
		planetest.Contains(t, p.Hear(story.Socket, `call wake_me {"seconds":90,"note":"second"}`), "replaces")
		planetest.Contains(t, p.Hear(story.Socket, "call cancel_wake {}"), "cancelled")
		story.Pass(time.Hour)
		if planetest.Lacks(t, p.Told(), "<data-"); p.Agents.Get(story.Scout).GetNextWake() != nil {
			t.Error("a wake-up is still shown")
		}
	})
}

func TestAWakeUpKeepsItsTurnsLimitsAndNoneOfItsApprovals(t *testing.T) {
	story.Run(t, story.Monday, func(t *testing.T, p *story.Plane) {
		p.Do(`/schedule add a in 1s fresh=yes tools=wake_me call wake_me {"seconds":1,"note":"call deploy {}"}`)
		story.Pass(2 * time.Second)
		planetest.Contains(t, p.Told(), "not among the tools of this turn")
		if n := len(p.Model.Requests()[2].Messages); n != 5 {
			t.Errorf("it woke to %d messages, not to the conversation that it had left", n)
		}
		p.Do(`/schedule add b in 1s approve_tools=deploy call wake_me {"seconds":1,"note":"call deploy {}"}`)
		story.Pass(2 * time.Second)
		if p.Expect(); p.Card() == nil {
			t.Error("the wake-up did not have to ask")
		}
	})
}
