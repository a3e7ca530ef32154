// Package inbox keeps what has been said to an agent until a turn takes it.
package inbox

import (
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	maxText = 1 << 20
	// maxQueued is counted separately for the operator's messages on the socket, theirs by other
	// channels, and everyone else's, so that a flood from outside can't lock the operator out.
	maxQueued = 1000
	// foldBytes bounds what one turn takes, unless a single message is larger.
	foldBytes = 128 << 10
)

var (
	messages = store.Proto[squadv1.Message]("inbox") // by agent and id
	// previews has the same keys, and spares listing and folding from reading large messages.
	previews = store.Proto[squadv1.Message]("inbox_previews")
)

// Inbox is every agent's queue.
type Inbox struct {
	agents *agent.Registry
	log    *conversation.Log
}

// Open returns the inbox, and sets the queue length in each agent's state.
func Open(db *store.DB, agents *agent.Registry, log *conversation.Log) (*Inbox, error) {
	agents.Hook(agent.Hooks{Purge: func(tx *store.Tx, name string) error {
		return remove(tx, previews.Keys(tx, store.Range{Prefix: store.Name(name)}))
	}})
	return &Inbox{agents: agents, log: log}, db.View(func(tx *store.Tx) error {
		for _, key := range previews.Keys(tx, store.Range{}) {
			agents.Set(key.FirstName(), func(a *squadv1.Agent) { a.Queued++ })
		}
		return nil
	})
}

func remove(tx *store.Tx, keys []store.Key) error {
	if err := messages.DeleteKeys(tx, keys); err != nil {
		return err
	}
	return previews.DeleteKeys(tx, keys)
}

// Draft checks a text and gives it an id.
func Draft(tx *store.Tx, origin *squadv1.Origin, said string) (*squadv1.Message, error) {
	said = text.Valid(said)
	switch {
	case len(said) > maxText:
		return nil, fault.Invalid.New("the message has %d bytes, and can have 1 MiB; put it in a file with `squad cp` and name that instead", len(said))
	case strings.TrimSpace(said) == "":
		return nil, fault.Invalid.New("the message is empty")
	}
	id, err := messages.Next(tx)
	return &squadv1.Message{Id: id, Origin: origin, Text: said, Received: timestamppb.Now()}, err
}

// Put queues a drafted message, and returns how many are ahead of it.
func (in *Inbox) Put(tx *store.Tx, name string, m *squadv1.Message) (ahead int, err error) {
	if err := in.agents.Check(tx, name); err != nil {
		return 0, err
	}
	if ahead = len(previews.Keys(tx, store.Range{Prefix: store.Name(name)})); ahead >= maxQueued {
		if err := checkRoom(tx, name, m.GetOrigin()); err != nil {
			return 0, err
		}
	}
	key := store.Name(name).Number(m.GetId())
	if err := messages.Put(tx, key, m); err != nil {
		return 0, err
	}
	in.changed(tx, name, ahead+1)
	return ahead, previews.Put(tx, key, &squadv1.Message{Id: m.GetId(), Origin: m.GetOrigin(), Received: m.GetReceived(), Text: text.Line(m.GetText(), 200)})
}

func checkRoom(tx *store.Tx, name string, origin *squadv1.Origin) error {
	waiting, err := List(tx, name)
	alike := 0
	for _, m := range waiting {
		if m.GetOrigin().Instructs() == origin.Instructs() && m.GetOrigin().AtSocket() == origin.AtSocket() {
			alike++
		}
	}
	if err == nil && alike >= maxQueued {
		return fault.Exhausted.New("%s already has %d messages waiting; try again when it has caught up", name, alike)
	}
	return err
}

func (in *Inbox) changed(tx *store.Tx, name string, length int) {
	tx.OnCommit(func() {
		in.agents.Set(name, func(a *squadv1.Agent) { a.Queued = uint32(length) })
		in.log.InboxChanged(name)
	})
}

// List returns the start of each waiting message, oldest first.
func List(tx *store.Tx, name string) ([]*squadv1.Message, error) {
	return previews.List(tx, store.Range{Prefix: store.Name(name)})
}

// Waiting says whether a message is still in the queue.
func Waiting(tx *store.Tx, name string, id uint64) bool {
	return len(previews.Keys(tx, store.Range{Prefix: store.Name(name).Number(id)})) > 0
}

// Withdraw removes the waiting messages of one channel.
func (in *Inbox) Withdraw(tx *store.Tx, name, channel string) error {
	waiting, err := List(tx, name)
	if err != nil {
		return err
	}
	var keys []store.Key
	for _, m := range waiting {
		if m.GetOrigin().GetChannel() == channel {
			keys = append(keys, store.Name(name).Number(m.GetId()))
		}
	}
	in.changed(tx, name, len(waiting)-len(keys))
	return remove(tx, keys)
}

// Take removes the oldest message and the later ones of its origin: what one turn answers.
func (in *Inbox) Take(tx *store.Tx, name string) (taken []*squadv1.Message, _ error) {
	waiting, err := List(tx, name)
	if err != nil {
		return nil, err
	}
	var keys []store.Key
	size := 0
	for _, preview := range waiting {
		if !proto.Equal(preview.GetOrigin(), waiting[0].GetOrigin()) {
			continue
		}
		key := store.Name(name).Number(preview.GetId())
		m, err := messages.Get(tx, key)
		if err != nil {
			return nil, err
		}
		if size += len(m.GetText()) + len(m.GetInstruction()); size > foldBytes && len(taken) > 0 {
			break
		}
		taken, keys = append(taken, m), append(keys, key)
	}
	in.changed(tx, name, len(waiting)-len(taken))
	return taken, remove(tx, keys)
}
