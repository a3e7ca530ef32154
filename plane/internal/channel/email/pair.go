package email

import (
	"errors"
	"fmt"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/channel/pairing"
	"github.com/squadplane/squad/plane/internal/core/feed"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// pair handles a mail that has the pairing phrase. The phrase is used up even if pairing fails,
// because an agent may read the mailbox. Only the operator has the phrase, so their mail can be
// trusted to show the provider's name in Authentication-Results.
func (b *mailbox) pair(a *arrival, s *state) error {
	var learnt []string
	if len(receivers(b.settings())) == 0 && a.Receiver() != "" {
		learnt = []string{a.Receiver()}
		a.doubt = a.Verify(learnt)
	}
	failure := a.doubt
	if s.Phrase.Expired() {
		failure = errors.New("the phrase is more than a day old")
	} else if a.Automatic() {
		failure = errors.New("it is an automatic mail")
	}
	handle := func(tx *store.Tx, a *arrival) (string, error) {
		if failure != nil {
			return dropPairing, b.warn(tx, fmt.Sprintf("%s is not paired: %s. `/email pair` makes another phrase", a.From, failure))
		}
		line := feed.Line{Label: channel, Text: a.From + " is paired, and speaks as the operator"}
		name := append(a.agents, "")[0]
		return "", errors.Join(b.Feed.Add(tx, line),
			b.answer(tx, a, name, "You are paired. What you write to "+b.addressOf("NAME")+" is an instruction to the agent NAME."))
	}
	a.Subject = "Pairing" // the phrase may be in it
	return b.Settings.UpdateWith(func(next *squadv1.Settings) error {
		if set := next.GetEmail(); set != nil && failure == nil {
			setSender(set, a.From, true)
			set.AuthservIds = append(set.AuthservIds, learnt...)
		}
		return nil
	}, func(tx *store.Tx) error {
		return errors.Join(advance(tx, a, handle), change(tx, func(s *state) { s.Phrase = pairing.Phrase{} }))
	})
}
