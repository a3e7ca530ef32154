package job_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/loop/outbox"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

func TestAnswersAreRetriedInOrderAcrossARestart(t *testing.T) {
	story(t, monday, func(t *testing.T, p *fixture) {
		p.setLine(func(item *outbox.Item) error {
			if item.To.GetChannel() != "telegram" {
				return nil
			}
			return errors.Join(p.Outbox.Advance(item), outbox.After(time.Hour, errors.New("slow down")))
		})
		p.hear(paired, "one")
		p.hear(paired, "two")
		p.hear(stranger, "three")
		p.hear(socket, "four")
		p.expect("answer email/t1/someone@example.net: heard: three")

		p.setLine(func(item *outbox.Item) error {
			p.note(fmt.Sprint("from part ", item.Parts))
			return nil
		})
		p.down(59 * time.Minute)
		p.expect()
		pass(time.Minute)
		p.down(time.Hour)
		p.expect("from part 1", "answer telegram/7/owner: heard: one", "from part 0", "answer telegram/7/owner: heard: two")
	})
}

func TestAReplyThatCouldNotBeSentSaysSo(t *testing.T) {
	story(t, monday, func(t *testing.T, p *fixture) {
		p.setLine(func(*outbox.Item) error { return outbox.Permanent(errors.New("the bot is blocked")) })
		p.do("/schedule add report in 1s deliver=telegram go")
		pass(time.Second)
		contains(t, p.notices(), "The answer could not be sent by telegram: the bot is blocked")
		contains(t, p.do("/schedule"), "undelivered: the bot is blocked")

		p.setLine(func(*outbox.Item) error { return errors.New("no route") })
		p.hear(stranger, "hello")
		pass(23 * time.Hour)
		lacks(t, p.notices(), "no route")
		pass(2 * time.Hour)
		contains(t, p.notices(), "could not be sent by email to someone@example.net: no route (gave up after")
	})
}

func TestAFullOutboxStillLetsTheTurnEnd(t *testing.T) {
	story(t, monday, func(t *testing.T, p *fixture) {
		p.setLine(func(*outbox.Item) error { return errors.New("no route") })
		must(t, p.DB.Update(func(tx *store.Tx) (err error) {
			for range 1000 {
				err = errors.Join(err, p.Outbox.Put(tx, outbox.Item{Agent: scout, Kind: "card", To: &squadv1.Destination{Channel: "telegram"}}))
			}
			return err
		}))
		p.hear(paired, "hello")
		p.expectTurns(time.UTC, "04 00:00 UTC")
		contains(t, p.notices(), "1000 messages already wait")
	})
}

func TestAStrangerIsNotToldWhyATurnFailedOrPaused(t *testing.T) {
	story(t, monday, func(t *testing.T, p *fixture) {
		p.model.SetScript(fakemodel.Sequence(fakemodel.Fail(400, "the private reason")))
		p.do("/limit 0.000001")
		p.hear(stranger, "hello")
		p.do("/limit 5")
		p.expect("failure email/t1/someone@example.net: scout could not answer this.")
		p.hear(paired, "hello")
		p.expect("failure telegram/7/owner: scout could not finish: ")
	})
}
