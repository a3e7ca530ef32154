package hosts

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/approval"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/fleet/sshdial"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// keyCard is the kind of card that asks whether to trust host keys.
const keyCard = "host-key"

// question is the keys that a card asks about, so that a yes trusts just those.
type question struct {
	Card string               `json:"card"`
	Keys []sshdial.UnknownKey `json:"keys"`
	// Turns are those that met the keys, and go on after a yes.
	Turns []stalled `json:"turns,omitempty"`
}

var shown = store.JSON[question]("host_key_cards") // by agent, then card

func unknownKey(err error) *sshdial.UnknownKey {
	key, _ := errors.AsType[*sshdial.UnknownKey](err)
	return key
}

// waiting returns the keys that hosts wait for, each once, and the hosts that wait for each.
func (hs *Hosts) waiting(hosts []string) (keys []sshdial.UnknownKey, waiters map[sshdial.UnknownKey][]string) {
	waiters = map[sshdial.UnknownKey][]string{}
	for _, host := range hosts {
		_, err := hs.State(host)
		if key := unknownKey(err); key != nil {
			if waiters[*key] == nil {
				keys = append(keys, *key)
			}
			waiters[*key] = append(waiters[*key], host)
		}
	}
	return keys, waiters
}

// AskAboutKeys raises one card for the untrusted keys among hosts, leaving out those that the agent
// has a card about already. No turn waits for the card, but if by is a turn's call, a yes wakes the
// agent. It returns the id of a card about the keys, or "" if there is none or by is the Operator.
func (hs *Hosts) AskAboutKeys(by tool.Call, hosts ...string) (id string) {
	agent := by.Agent
	unknown, waiters := hs.waiting(hosts)
	if agent == Operator || len(unknown) == 0 {
		return ""
	}
	err := hs.DB.Update(func(tx *store.Tx) error {
		pending, err := shown.List(tx, store.Range{Prefix: store.Name(agent)})
		if err != nil {
			return err
		}
		keys := slices.Clone(unknown)
		for _, asked := range pending {
			before := len(keys)
			if keys = without(keys, asked.Keys); len(keys) == before {
				continue
			}
			id, asked.Turns = asked.Card, withTurn(asked.Turns, by)
			if err := shown.Put(tx, store.Name(agent).Name(id), asked); err != nil {
				return err
			}
		}
		if len(keys) == 0 {
			return nil
		}
		card := keysCard(agent, keys, waiters)
		if err := hs.Desk.Raise(tx, card); err != nil {
			return err
		}
		id = card.GetId()
		return errors.Join(shown.Put(tx, store.Name(agent).Name(id), &question{id, keys, withTurn(nil, by)}), hs.Log.Append(tx, agent, approval.Entry(card)))
	})
	if err != nil {
		slog.Warn("could not ask about host keys", "agent", agent, "error", err)
		return ""
	}
	return id
}

func without(keys, others []sshdial.UnknownKey) []sshdial.UnknownKey {
	return slices.DeleteFunc(keys, func(key sshdial.UnknownKey) bool { return slices.Contains(others, key) })
}

func keysCard(agent string, keys []sshdial.UnknownKey, waiters map[sshdial.UnknownKey][]string) *squadv1.Approval {
	var hosts []string
	var detail strings.Builder
	for _, key := range keys {
		hosts = append(hosts, waiters[key]...)
		fmt.Fprintf(&detail, "%s, for %s\n  %s %s\n", key.Address, List(waiters[key]), key.Type, key.Fingerprint)
	}
	detail.WriteString("Compare with what each server says of itself: ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub")
	return &squadv1.Approval{Agent: agent, Kind: keyCard, Title: "trust the SSH key of " + List(hosts), Detail: detail.String()}
}

func (hs *Hosts) decided(tx *store.Tx, card *squadv1.Approval) error {
	at := store.Name(card.GetAgent()).Name(card.GetId())
	asked, err := shown.Get(tx, at)
	if err != nil || asked == nil {
		return err
	}
	if card.GetState() == squadv1.ApprovalState_APPROVAL_STATE_APPROVED {
		// Within the commit, so that a file that cannot be written leaves the card pending and says
		// why. Adding a key twice changes nothing.
		if err := hs.trust(asked.Keys); err != nil {
			return err
		}
		tx.OnCommit(func() { hs.retry(asked.Keys) })
		if err := hs.resume(tx, card.GetAgent(), asked); err != nil {
			return err
		}
	}
	return shown.Delete(tx, at)
}

func (hs *Hosts) trust(keys []sshdial.UnknownKey) error {
	for _, key := range keys {
		if err := hs.known.Trust(&key); err != nil {
			return fault.Precondition.New("cannot record the key of %s: %w", key.Address, err)
		}
	}
	return nil
}

// retry connects again to the hosts that waited for keys that are now trusted.
func (hs *Hosts) retry(keys []sshdial.UnknownKey) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	for _, conn := range hs.pool {
		if key := unknownKey(conn.err); conn.depth == 0 && key != nil && slices.Contains(keys, *key) {
			conn.err = nil // or the turn that goes on would not wait for its runnables
			hs.attemptLocked(conn)
		}
	}
}

// Trust adds keys that hosts have shown to known_hosts, and returns the hosts that waited for them.
func (hs *Hosts) Trust(wanted []*squadv1.HostKey) (hosts []string, _ error) {
	unknown, waiters := hs.waiting(hs.Given(Operator))
	var keys []sshdial.UnknownKey
	for _, want := range wanted {
		before := len(keys)
		for _, key := range unknown {
			if key.Address == want.GetAddress() && key.Fingerprint == want.GetFingerprint() {
				keys, hosts = append(keys, key), append(hosts, waiters[key]...)
			}
		}
		if len(keys) == before {
			return nil, fault.Precondition.New("no host waits for the key %.80s of %.300s; check the hosts again", want.GetFingerprint(), want.GetAddress())
		}
	}
	if err := hs.trust(keys); err != nil {
		return nil, err
	}
	// This also answers the cards that ask about no other key.
	pending, err := hs.DB.Read(func(tx *store.Tx) ([]*question, error) { return shown.List(tx, store.Range{}) })
	for _, asked := range pending {
		if len(without(asked.Keys, keys)) == 0 {
			_, _ = hs.Desk.Approve(asked.Card, "") // it may have been decided meanwhile
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts), err
}
