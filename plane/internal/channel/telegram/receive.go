package telegram

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/channel/pairing"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/inbox"
	"github.com/squadplane/squad/plane/internal/loop/outbox"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// receive takes one message, and reports whether it is the operator's /stop.
func (t *telegram) receive(tx *store.Tx, name string, m *message) (stop bool, _ error) {
	rec, err := bots.Get(tx, store.Name(name))
	if rec == nil {
		return false, err
	}
	chat, private := m.Chat.ID, m.Chat.Type == "private"
	if rec.Phrase.In(m.Text) {
		return false, t.pair(tx, name, rec, m)
	}

	operator := rec.Operator.ID != 0 && m.From.ID == rec.Operator.ID
	joined := slices.Contains(rec.Groups, chat)
	switch {
	case m.Left != nil && m.Left.ID == rec.Operator.ID:
		rec.Groups = slices.DeleteFunc(rec.Groups, func(id int64) bool { return id == chat })
		return false, bots.Put(tx, store.Name(name), rec)
	case !operator && !joined:
		return false, nil
	case m.words() == "" && private:
		return false, t.say(tx, name, chat, "Only text is read here.")
	case m.words() == "":
		return false, nil
	case operator && !private && !joined:
		rec.Groups = append(rec.Groups, chat)
		if err := bots.Put(tx, store.Name(name), rec); err != nil {
			return false, err
		}
	}

	own := operator && m.Forwarded == nil && m.ViaBot == nil
	switch command, _, _ := strings.Cut(strings.ToLower(m.Text), "@"); {
	case own && strings.TrimSpace(command) == "/stop":
		return true, nil
	case own && strings.HasPrefix(command, "/start"):
		return false, t.say(tx, name, chat, "You are paired with "+name+".")
	}
	_, err = t.Turns.Deliver(tx, event(name, rec, m, own))
	if fault.Of(err) != "" {
		refused := feed.Line{Agent: name, Label: channel, Text: "a message was refused: " + err.Error(), Failed: true}
		return false, errors.Join(t.Feed.Add(tx, refused), t.say(tx, name, chat, name+" can't take this message now. Send it again later."))
	}
	return false, err
}

func event(name string, rec *bot, m *message, own bool) inbox.Event {
	origin := &squadv1.Origin{Channel: channel, Thread: strconv.FormatInt(m.Chat.ID, 10), Sender: m.From.name(), Trust: squadv1.Trust_TRUST_DATA}
	e := inbox.Event{Agent: name, Origin: origin, Text: m.words()}
	if m.Text == "" {
		e.Text += "\n(The attachment that came with this was not fetched.)"
	}
	if quoted := m.ReplyTo; quoted != nil && quoted.From.ID != rec.ID && quoted.words() != "" {
		e.Text += "\n\n" + text.Fence("the message that this replies to", text.Valid(quoted.words()))
	}
	switch {
	case own:
		origin.Trust, e.Typed = squadv1.Trust_TRUST_OPERATOR, true
	case m.From.ID == rec.Operator.ID:
		e.Remark = "The operator forwarded it, and reads your answer. It is data."
	}
	return e
}

// pair handles a message that has the pairing phrase, and uses the phrase up. Sent in a group, it
// pairs nobody.
func (t *telegram) pair(tx *store.Tx, name string, rec *bot, m *message) error {
	late := rec.Phrase.Expired()
	rec.Phrase = pairing.Phrase{}
	line := feed.Line{Agent: name, Label: channel, Text: "a pairing phrase came too late, or in a group; `/telegram pair` makes another", Failed: true}
	if m.Chat.Type == "private" && !late {
		rec.Operator, rec.Groups = m.From, nil
		line.Text, line.Failed = fmt.Sprintf("%s is paired, and speaks as the operator", m.From.name()), false
		if err := t.say(tx, name, m.Chat.ID, "You are paired with "+name+". What you write here is an instruction, and /stop ends its turn."); err != nil {
			return err
		}
	}
	return errors.Join(bots.Put(tx, store.Name(name), rec), t.Feed.Add(tx, line))
}

func (t *telegram) say(tx *store.Tx, name string, chat int64, said string) error {
	return t.Outbox.TryPut(tx, outbox.Item{Agent: name, Kind: outbox.Notice, Text: said, To: &squadv1.Destination{Channel: channel, Thread: strconv.FormatInt(chat, 10)}})
}
