package hours_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/story"
)

func TestOutsideTheRotaJobsWaitVisibly(t *testing.T) {
	story.Run(t, story.Monday, func(t *testing.T, p *story.Plane) {
		planetest.Contains(t, p.Hear(story.Socket, `call manage_rota {"hours":{"mon-fri":"9 to 5"}}`), "not a span of hours")
		p.Hear(story.Socket, `call manage_rota {"enabled":true,"time_zone":"Europe/Berlin","hours":{"Monday-Friday":"09:00-17:30","wed":"off"}}`)
		planetest.Contains(t, p.Card().GetTitle(), "rota on: mon-tue 09:00-17:30; thu-fri 09:00-17:30 (Europe/Berlin)")
		planetest.Contains(t, p.Approve(), "closed until Mon 2027-01-04 09:00 CET")
		planetest.Contains(t, p.Hear(story.Socket, "call manage_rota {}"), "closed until")
		const before = "04 00:00 UTC, 04 00:00 UTC, 04 00:00 UTC"

		planetest.Contains(t, p.Do("/schedule add often every 1h go"), "outside the rota", "wait until Mon 2027-01-04 09:00 CET")
		planetest.Lacks(t, p.Do("/schedule add urgent in 2h ignore_rota=yes go"), "outside the rota")
		planetest.Contains(t, p.Try(`/trigger add all email subject~"big news Sum them up.`), "not closed")
		planetest.Contains(t, p.Try(`/trigger add all email subject~big news from~example Sum them up.`), "after the prompt has begun")
		planetest.Contains(t, p.Do(`/trigger add all email subject~“big news” Sum them up since HEAD~1.`), "outside the rota")
		for i := range 20 {
			p.Offer(story.Mail("a@example.com", "Big News", fmt.Sprint("item ", i)))
		}
		story.Pass(7*time.Hour + 30*time.Minute)
		p.Down(0)
		planetest.Contains(t, p.Do("/schedule show often"), "waiting: the rota opens Mon 2027-01-04 09:00 CET", "skipped ×6")
		planetest.Contains(t, p.Do("/trigger"), "waiting")
		p.ExpectTurns(time.UTC, before+", 04 02:00 UTC")
		p.Do("/schedule run often")
		p.Do("/schedule pause often")
		story.Pass(30 * time.Minute)
		p.ExpectTurns(time.UTC, before+", 04 02:00 UTC, 04 07:30 UTC, 04 08:00 UTC")
		planetest.Contains(t, p.Told(), "item 19")
		planetest.Lacks(t, p.Do("/trigger show all"), "waiting", "queued")
	})
}

func TestARotaRunsPastMidnightAndLetsGoWhenItIsTurnedOff(t *testing.T) {
	story.Run(t, story.Monday, func(t *testing.T, p *story.Plane) {
		planetest.Contains(t, p.Try("/rota on"), "no hours")
		planetest.Contains(t, p.Try("/rota someday 09:00-10:00"), "not a day")
		planetest.Contains(t, p.Do("/rota sat, sun 9:00 - 10:00, 22:00–06:00"), "open now")
		story.Pass(6*time.Hour + time.Minute)
		p.Do("/trigger add all email go")
		item := story.Mail("a@example.com", "s", "b")
		err := p.DB.Update(func(tx *store.Tx) (err error) {
			for i := 0; i <= 1000 && err == nil; i++ {
				_, err = p.Triggers.Offer(tx, item)
			}
			return err
		})
		if !errors.Is(err, fault.Exhausted) {
			t.Errorf("past the bound: %v", err)
		}
		p.Offer(item)
		p.ExpectTurns(time.UTC, "")
		p.Do("/rota off")
		p.ExpectTurns(time.UTC, "04 06:01 UTC")
	})
}
