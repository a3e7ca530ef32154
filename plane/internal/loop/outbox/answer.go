package outbox

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/policy"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Destinations returns where the answer of a turn from this origin goes, if anywhere.
func (o *Outbox) Destinations(origin *squadv1.Origin) []*squadv1.Destination {
	terms := origin.GetTerms()
	if len(terms.GetDeliver()) > 0 || terms.GetDraftOnly() {
		return terms.GetDeliver()
	}
	back := &squadv1.Destination{Channel: origin.GetChannel(), Thread: origin.GetThread(), Recipient: origin.GetSender(), Operator: origin.Instructs()}
	if _, err := o.channel(back); err != nil {
		return nil
	}
	return []*squadv1.Destination{back}
}

// Audience names the outside thread that reads the answer of a turn from this origin, through
// however many agents that passes, or returns "" if only the operator does.
func (o *Outbox) Audience(tx *store.Tx, origin *squadv1.Origin) string {
	audience := origin.GetAudience()
	for _, to := range o.Destinations(origin) {
		if c, err := o.channel(to); err == nil && !to.GetDraft() { // the operator reads a draft first
			audience = cmp.Or(audience, c.Audience(tx, to))
		}
	}
	return audience
}

func (o *Outbox) ended(tx *store.Tx, info policy.Turn, end *squadv1.TurnEnd) error {
	end.Sent = nil // the commit may be on its second try
	for _, to := range o.Destinations(info.Origin) {
		kind, said := Answer, end.GetAnswer()
		switch {
		case end.GetOutcome() == squadv1.TurnOutcome_TURN_OUTCOME_ANSWERED:
		case to.GetDraft():
			continue
		case to.GetOperator():
			kind, said = Failure, fmt.Sprintf("%s could not finish%s: %s", info.Agent, task(info, to), end.GetReason())
		default: // the reason can tell of money, keys and other people
			kind, said = Failure, info.Agent+" could not answer this."
		}
		put, err := o.tell(tx, info, to, kind, said)
		if err != nil {
			return err
		}
		if put {
			end.Sent = append(end.Sent, to)
		}
	}
	return nil
}

func (o *Outbox) paused(tx *store.Tx, info policy.Turn, reason string) error {
	for _, to := range o.Destinations(info.Origin) {
		if to.GetOperator() && !to.GetDraft() {
			if _, err := o.tell(tx, info, to, Pause, fmt.Sprintf("%s has paused%s. %s", info.Agent, task(info, to), reason)); err != nil {
				return err
			}
		}
	}
	return nil
}

// task names the channel that started a turn, for a reader on another one.
func task(info policy.Turn, to *squadv1.Destination) string {
	if from := info.Origin.GetChannel(); from != to.GetChannel() {
		return " " + from
	}
	return ""
}

// tell queues a turn's words. A refusal must not keep the turn from ending, so it is only reported.
func (o *Outbox) tell(tx *store.Tx, info policy.Turn, to *squadv1.Destination, kind Kind, said string) (put bool, _ error) {
	item := Item{Agent: info.Agent, To: to, Kind: kind, Text: said, From: info.Origin.GetChannel(), Conversation: info.Conversation, Turn: info.Seq}
	err := o.Put(tx, item)
	if fault.Of(err) != "" {
		return false, o.lose(tx, &item, err)
	}
	return err == nil, err
}

// lose says in the feed and the conversation that an item will never arrive.
func (o *Outbox) lose(tx *store.Tx, item *Item, cause error) error {
	said := fmt.Sprintf("The %s could not be %s: %s", item.Kind, item.way(), text.Line(cause.Error(), 500))
	err := o.Feed.Add(tx, feed.Line{Agent: item.Agent, Label: "outbox", Text: said, Failed: true})
	if item.Agent != "" {
		notice := &squadv1.Notice{Kind: squadv1.NoticeKind_NOTICE_KIND_INFO, Text: said}
		err = errors.Join(err, o.Log.Append(tx, item.Agent, &squadv1.Entry{Body: &squadv1.Entry_Notice{Notice: notice}}))
	}
	for _, fn := range o.listeners {
		err = errors.Join(err, fn(tx, item, cause))
	}
	return err
}

func (item *Item) way() string {
	way := "sent by " + item.To.GetChannel()
	if item.To.GetDraft() {
		way = "drafted in " + item.To.GetChannel()
	}
	if to := item.To.GetRecipient(); to != "" {
		way += " to " + text.Line(to, 100)
	}
	return way
}
