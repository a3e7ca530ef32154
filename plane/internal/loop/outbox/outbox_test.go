package outbox_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/loop/outbox"
	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
	"github.com/squadplane/squad/plane/planetest/story"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

func TestAnswersAreRetriedInOrderAcrossARestart(t *testing.T) {
	story.Run(t, story.Monday, func(t *testing.T, p *story.Plane) {
		p.SetLine(func(item *outbox.Item) error {
			if item.To.GetChannel() != "telegram" {
				return nil
			}
			return errors.Join(p.Outbox.Advance(item), outbox.After(time.Hour, errors.New("slow down")))
		})
		p.Hear(story.Paired, "one")
		p.Hear(story.Paired, "two")
		p.Hear(story.Stranger, "three")
		p.Hear(story.Socket, "four")
		p.Expect("answer email/t1/someone@example.net: heard: three")

		p.SetLine(func(item *outbox.Item) error {
			p.Note(fmt.Sprint("from part ", item.Parts))
			return nil
		})
		p.Down(59 * time.Minute)
		p.Expect()
		story.Pass(time.Minute)
		p.Down(time.Hour)
		p.Expect("from part 1", "answer telegram/7/owner: heard: one", "from part 0", "answer telegram/7/owner: heard: two")
	})
}

func TestAReplyThatCouldNotBeSentSaysSo(t *testing.T) {
	story.Run(t, story.Monday, func(t *testing.T, p *story.Plane) {
		p.SetLine(func(*outbox.Item) error { return outbox.Permanent(errors.New("the bot is blocked")) })
		p.Do("/schedule add report in 1s deliver=telegram go")
		story.Pass(time.Second)
		planetest.Contains(t, p.Notices(), "The answer could not be sent by telegram: the bot is blocked")
		planetest.Contains(t, p.Do("/schedule"), "undelivered: the bot is blocked")

		p.SetLine(func(*outbox.Item) error { return errors.New("no route") })
		p.Hear(story.Stranger, "hello")
		story.Pass(23 * time.Hour)
		planetest.Lacks(t, p.Notices(), "no route")
		story.Pass(2 * time.Hour)
		planetest.Contains(t, p.Notices(), "could not be sent by email to someone@example.net: no route (gave up after")
	})
}

func TestAFullOutboxStillLetsTheTurnEnd(t *testing.T) {
	story.Run(t, story.Monday, func(t *testing.T, p *story.Plane) {
		p.SetLine(func(*outbox.Item) error { return errors.New("no route") })
		planetest.Must(t, p.DB.Update(func(tx *store.Tx) (err error) {
			for range 1000 {
				err = errors.Join(err, p.Outbox.Put(tx, outbox.Item{Agent: story.Scout, Kind: "card", To: &squadv1.Destination{Channel: "telegram"}}))
			}
			return err
		}))
		p.Hear(story.Paired, "hello")
		p.ExpectTurns(time.UTC, "04 00:00 UTC")
		planetest.Contains(t, p.Notices(), "1000 messages already wait")
	})
}

func TestAStrangerIsNotToldWhyATurnFailedOrPaused(t *testing.T) {
	story.Run(t, story.Monday, func(t *testing.T, p *story.Plane) {
		p.Model.SetScript(fakemodel.Sequence(fakemodel.Fail(400, "the private reason")))
		p.Do("/limit 0.000001")
		p.Hear(story.Stranger, "hello")
		p.Do("/limit 5")
		p.Expect("failure email/t1/someone@example.net: scout could not answer this.")
		p.Hear(story.Paired, "hello")
		p.Expect("failure telegram/7/owner: scout could not finish: ")
	})
}
