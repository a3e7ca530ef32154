package outlook

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/seen"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/channel/mail"
	"github.com/squadplane/squad/plane/internal/core/feed"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	// overlap is how far back each check goes, because a mail can appear some time after its received
	// time.
	overlap    = 10 * time.Minute
	clockSlack = time.Minute
)

// cursor says that all mail received before Since has been offered to the triggers.
type cursor struct {
	Since time.Time `json:"since"`
}

var (
	cursors = store.JSON[cursor]("outlook_watch")
	offered = seen.New("outlook_seen", 20_000)
)

// loop polls the inbox while a trigger waits for it, until ctx ends. It must poll, because Graph
// sends notifications only to a public address.
func (o *outlook) loop(ctx context.Context) {
	defer o.waiting.Wait()
	defer o.setPending(nil)
	for ctx.Err() == nil {
		changed := o.Triggers.Changed.Next()
		var due <-chan time.Time
		if wanted, err := o.poll(ctx); wanted && ctx.Err() == nil {
			every, _ := interval(o.settings())
			due = time.After(every)
			if err == nil {
				o.problem.Store(nil)
			} else if o.problem.Swap(new(err.Error())) == nil {
				o.Feed.Say(feed.Line{Agent: o.Agent(), Label: channel, Text: "can't look for new mail: " + err.Error(), Failed: true})
			}
		}
		select {
		case <-changed:
		case <-due:
		case <-ctx.Done():
		}
	}
}

// poll offers new mail to the agent's triggers, and reports whether it has any triggers for it.
func (o *outlook) poll(ctx context.Context) (wanted bool, _ error) {
	name := o.Agent()
	if name == "" {
		return false, nil
	}
	all, err := o.Triggers.List(name)
	at, readErr := o.DB.Read(func(tx *store.Tx) (*cursor, error) { return cursors.Get(tx, key) })
	wanted = slices.ContainsFunc(all, func(t *squadv1.Trigger) bool { return t.GetSource() == channel && !t.GetPaused() })
	switch err = cmp.Or(err, readErr); {
	case err != nil:
		return true, err
	case !wanted && at == nil:
		return false, nil
	case !wanted:
		return false, o.DB.Update(func(tx *store.Tx) error { return cursors.Delete(tx, key) })
	case at == nil:
		at = &cursor{time.Now().Add(-clockSlack)}
		if err := o.DB.Update(func(tx *store.Tx) error { return cursors.Put(tx, key, at) }); err != nil {
			return true, err
		}
	}
	// The whole list comes first: its pages shift if mail is moved while they are being read.
	var arrived []listed
	path := "/me/mailFolders/inbox/messages" + query("$select", "id,receivedDateTime", "$top", "500", "$filter", since(at.Since), "$orderby", "receivedDateTime asc")
	if err := each(ctx, o, path, func(m listed) bool { arrived = append(arrived, m); return true }); err != nil {
		return true, err
	}
	for _, m := range arrived {
		if err := o.take(ctx, name, m); err != nil {
			return true, err
		}
	}
	return true, nil
}

// take offers one mail. One that can never be read or delivered is skipped, so that it delays no
// other.
func (o *outlook) take(ctx context.Context, name string, l listed) error {
	if done, err := o.DB.Read(func(tx *store.Tx) (bool, error) { return offered.Has(tx, key, l.ID), nil }); done || err != nil {
		return err
	}
	m, err := mail.Read(ctx, o, l.ID)
	if err == nil {
		err = o.commit(name, l, func(tx *store.Tx) (err error) {
			if !m.Echo() {
				reply := &squadv1.Destination{Channel: channel, Thread: l.ID, Recipient: m.From}
				_, err = o.Triggers.Offer(tx, m.Item(name, l.ID, m.VerifyExchange() == nil, reply))
			}
			return err
		})
	}
	if class := fault.Of(err); class != fault.Invalid && class != fault.NotFound && class != fault.Exhausted {
		return err
	}
	return o.commit(name, l, func(tx *store.Tx) error {
		return o.Feed.Add(tx, feed.Line{Agent: name, Label: channel, Text: "a mail was set aside: " + err.Error(), Failed: true})
	})
}

func (o *outlook) commit(name string, l listed, handle func(*store.Tx) error) error {
	return o.DB.Update(func(tx *store.Tx) error {
		at, err := cursors.Get(tx, key)
		if at == nil || o.Agent() != name {
			return err
		}
		if next := l.ReceivedDateTime.Add(-overlap); next.After(at.Since) && next.Before(time.Now()) {
			at.Since = next
		}
		return errors.Join(handle(tx), offered.Add(tx, key, l.ID), cursors.Put(tx, key, at))
	})
}
