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
	// overlap is looked at again, because a mail can show up some time after it counts as received.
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

// Run looks at the inbox while a trigger waits for it, until ctx ends. Graph tells of new mail only
// to a public address, so this has to ask.
func (o *Outlook) Run(ctx context.Context) {
	defer o.waiting.Wait()
	defer o.replace(nil)
	for ctx.Err() == nil {
		changed := o.Triggers.Changed.Next()
		var due <-chan time.Time
		if wanted, err := o.look(ctx); wanted && ctx.Err() == nil {
			every, _ := interval(o.settings())
			due = time.After(every)
			if err == nil {
				o.problem.Store(nil)
			} else if o.problem.Swap(new(err.Error())) == nil {
				o.Feed.Say(feed.Line{Agent: o.Holder(), Label: channel, Text: "can't look for new mail: " + err.Error(), Failed: true})
			}
		}
		select {
		case <-changed:
		case <-due:
		case <-ctx.Done():
		}
	}
}

// look offers new mail to the holder's triggers, and reports whether it has any.
func (o *Outlook) look(ctx context.Context) (wanted bool, _ error) {
	name := o.Holder()
	if name == "" {
		return false, nil
	}
	all, err := o.Triggers.List(name)
	at, readErr := store.Read(o.DB, func(tx *store.Tx) (*cursor, error) { return cursors.Get(tx, key) })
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

// take offers one mail. One that can never be read or taken is set aside, and holds up no other.
func (o *Outlook) take(ctx context.Context, name string, l listed) error {
	if done, err := store.Read(o.DB, func(tx *store.Tx) (bool, error) { return offered.Has(tx, key, l.ID), nil }); done || err != nil {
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

func (o *Outlook) commit(name string, l listed, handle func(*store.Tx) error) error {
	return o.DB.Update(func(tx *store.Tx) error {
		at, err := cursors.Get(tx, key)
		if at == nil || o.Holder() != name {
			return err
		}
		if next := l.ReceivedDateTime.Add(-overlap); next.After(at.Since) && next.Before(time.Now()) {
			at.Since = next
		}
		return errors.Join(handle(tx), offered.Add(tx, key, l.ID), cursors.Put(tx, key, at))
	})
}
