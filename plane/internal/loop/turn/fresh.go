package turn

import (
	"errors"
	"fmt"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// stepAside opens a fresh conversation for a turn whose terms ask for one, and returns the
// conversation that was current, or 0.
func (r *Runner) stepAside(tx *store.Tx, name string, terms *squadv1.Terms) (left uint64, _ error) {
	if !terms.GetFresh() {
		return 0, nil
	}
	head, err := conversation.Head(tx, name)
	if err != nil || head.GetConversation() == terms.GetConversation() {
		return 0, err
	}
	if _, err = r.Log.Open(tx, name, terms.GetConversation()); errors.Is(err, fault.NotFound) {
		_, err = r.Log.Open(tx, name, 0)
	}
	return head.GetConversation(), err
}

// stepBack reopens the conversation that the turn left, and says there what came of it.
func (t *turn) stepBack(tx *store.Tx, end *squadv1.TurnEnd) error {
	switch _, err := t.Log.Open(tx, t.Agent, t.rec.Return); {
	case errors.Is(err, fault.NotFound): // retired meanwhile
		return nil
	case err != nil:
		return err
	}
	said := fmt.Sprintf("%s ran by itself (/history open %d): %s", t.Origin.GetChannel(), t.Conversation, text.Line(end.GetAnswer()+end.GetReason(), 500))
	notice := &squadv1.Notice{Kind: squadv1.NoticeKind_NOTICE_KIND_INFO, Text: said}
	return t.Log.Append(tx, t.Agent, &squadv1.Entry{Body: &squadv1.Entry_Notice{Notice: notice}})
}
