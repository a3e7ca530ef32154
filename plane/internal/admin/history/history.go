// Package history lets the operator read, file, reopen and clear conversations, and deletes old ones.
package history

import (
	"context"
	"errors"
	"log/slog"
	"regexp"
	"time"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/base/broadcast"
	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/paging"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/spend"
	"github.com/squadplane/squad/plane/internal/core/tool/spill"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	maxQuery         = 1 << 10
	maxRetentionDays = 36_500
)

// Turns is the loop, as the history needs it.
type Turns interface {
	Between(ctx context.Context, agent string, fn func(context.Context) error) error
	Interrupt(ctx context.Context, agent string, fn func(context.Context) error) error
	Compact(ctx context.Context, agent string) (before, after int64, _ error)
}

// Deps are the parts of the plane that the history uses.
type Deps struct {
	DB       *store.DB
	Settings *settings.Store
	Agents   *agent.Registry
	Log      *conversation.Log
	Feed     *feed.Feed
	Meter    *spend.Meter
	Turns    Turns
	// Remove deletes a folder in an agent's home.
	Remove func(ctx context.Context, agent, path string) error
}

// history manages every agent's conversations.
type history struct {
	squadv1.UnimplementedConversationServiceServer
	agent.Scoped
	Deps
	due broadcast.Signal
}

// New returns the commands and the service for conversations.
func New(deps Deps) feature.Feature {
	h := &history{Deps: deps}
	h.Settings.Check(func(next *squadv1.Settings) error {
		if days := next.GetHistory().GetRetentionDays(); days < 0 || days > maxRetentionDays {
			return errors.New("history.retention_days must be from 1 to 36500, or 0 to keep everything")
		}
		return nil
	})
	h.Settings.OnChange(h.due.Fire)
	h.Meter.OnNewDay(h.due.Fire)
	return feature.Feature{Commands: h.commands(), Service: func(g *grpc.Server) { squadv1.RegisterConversationServiceServer(g, h) }, Loop: h.run}
}

// open makes a conversation current, or a new one given 0, and files the one that was.
func (h *history) open(ctx context.Context, name string, conversationID uint64) (uint64, error) {
	opened := make(chan uint64, 1)
	err := h.Turns.Between(ctx, name, func(context.Context) error {
		return h.DB.Update(func(tx *store.Tx) error {
			old, err := conversation.Head(tx, name)
			if err != nil {
				return err
			}
			id, err := h.Log.Open(tx, name, conversationID)
			if err != nil {
				return err
			}
			tx.OnCommit(func() { opened <- id })
			// One in which nothing was said is not worth filing.
			if title, err := title(tx, old.GetConversation()); err != nil || title != "" || id == old.GetConversation() {
				return err
			}
			return conversation.Delete(tx, name, old.GetConversation())
		})
	})
	if err != nil {
		return 0, err
	}
	return <-opened, nil
}

// clear stops the turn and deletes the current conversation, with its feed lines and spills.
func (h *history) clear(ctx context.Context, name string) (uint64, error) {
	opened := make(chan uint64, 1)
	err := h.Turns.Interrupt(ctx, name, func(ctx context.Context) error {
		old, err := h.DB.Read(func(tx *store.Tx) (*squadv1.Cursor, error) { return conversation.Head(tx, name) })
		if err != nil {
			return err
		}
		return h.delete(ctx, name, old.GetConversation(), func(tx *store.Tx) error {
			first, err := conversation.Get(tx, old.GetConversation(), 1)
			if first != nil {
				err = feed.Forget(tx, name, first.GetTime().AsTime())
			}
			if err != nil {
				return err
			}
			id, err := h.Log.Open(tx, name, 0)
			tx.OnCommit(func() { opened <- id })
			return err
		})
	})
	if err != nil {
		return 0, err
	}
	return <-opened, nil
}

// delete removes a conversation in the same commit as first, and then the results that it spilled to files.
func (h *history) delete(ctx context.Context, name string, id uint64, first func(*store.Tx) error) error {
	spilled := false
	err := h.scan(id, func(e *squadv1.Entry) bool {
		spilled = e.GetResult().GetSpillPath() != ""
		return !spilled
	})
	if err != nil {
		return err
	}
	err = h.DB.Update(func(tx *store.Tx) error {
		if err := first(tx); err != nil {
			return err
		}
		return conversation.Delete(tx, name, id)
	})
	if err == nil && spilled && !h.Agents.Get(name).GetHeld() {
		if err := h.Remove(ctx, name, spill.Folder(id)); err != nil {
			h.Feed.Say(feed.Line{Agent: name, Label: "history", Text: spill.Folder(id) + " was left behind: " + err.Error(), Failed: true})
		}
	}
	return err
}

// scan reads a conversation a page at a time, so that a long one blocks no writer.
func (h *history) scan(id uint64, fn func(*squadv1.Entry) bool) error {
	for after := uint64(0); ; {
		batch, err := h.DB.Read(func(tx *store.Tx) ([]*squadv1.Entry, error) {
			return conversation.List(tx, conversation.Span{Conversation: id, After: after, Limit: paging.Most, Bytes: paging.Bytes})
		})
		if err != nil || len(batch) == 0 {
			return err
		}
		for _, e := range batch {
			if after = e.GetSeq(); !fn(e) {
				return nil
			}
		}
	}
}

func title(tx *store.Tx, id uint64) (title string, err error) {
	err = conversation.Scan(tx, conversation.Span{Conversation: id}, func(e *squadv1.Entry) bool {
		if m := e.GetMessage(); m.GetOrigin().AtSocket() {
			title = text.Line(m.GetText(), 80)
		} else if m != nil {
			title = text.Line("‹"+m.GetOrigin().GetChannel()+"› "+text.Head(m.GetText(), 200), 80)
		}
		return title == ""
	})
	return title, err
}

func summarize(tx *store.Tx, name string, id uint64) (*squadv1.Conversation, error) {
	head, headErr := conversation.Head(tx, name)
	c := &squadv1.Conversation{Id: id, Entries: conversation.Length(tx, id), Current: id == head.GetConversation()}
	last, lastErr := conversation.Get(tx, id, c.GetEntries())
	var err error
	c.Title, err = title(tx, id)
	c.Updated = last.GetTime()
	return c, errors.Join(headErr, lastErr, err)
}

// list returns up to n conversations older than before (any, given 0), and whether there are more.
func (h *history) list(name, query string, before uint64, n int) (list []*squadv1.Conversation, more bool, _ error) {
	if len(query) > maxQuery {
		return nil, false, fault.Invalid.New("the search has %d bytes, and can have 1 KiB", len(query))
	}
	ids, err := h.DB.Read(func(tx *store.Tx) ([]uint64, error) { return conversation.All(tx, name), nil })
	if err != nil {
		return nil, false, err
	}
	for _, id := range ids {
		if before != 0 && id >= before {
			continue
		}
		c, err := h.DB.Read(func(tx *store.Tx) (*squadv1.Conversation, error) { return summarize(tx, name, id) })
		if err == nil && query != "" {
			c.Match, err = h.search(id, query)
		}
		switch {
		case err != nil:
			return nil, false, err
		case query != "" && c.GetMatch() == "":
		case len(list) == n:
			return list, true, nil
		default:
			list = append(list, c)
		}
	}
	return list, false, nil
}

func (h *history) search(id uint64, query string) (match string, _ error) {
	wanted, err := regexp.Compile("(?i)" + regexp.QuoteMeta(text.Valid(query)))
	if err != nil {
		return "", fault.Invalid.New("%w", err)
	}
	err = h.scan(id, func(e *squadv1.Entry) bool {
		said := e.GetMessage().GetText() + e.GetReply().GetText()
		if at := wanted.FindStringIndex(said); at != nil {
			match = text.Line(text.Tail(said[:at[0]], 30)+text.Head(said[at[0]:], len(query)+60), 200)
		}
		return match == ""
	})
	return match, err
}

var errCurrent = errors.New("it is the current conversation")

// run applies history.retention_days now, each day and on each change, until ctx ends.
func (h *history) run(ctx context.Context) {
	_ = h.due.Each(ctx, func() error {
		h.retire(ctx)
		return nil
	})
}

func (h *history) retire(ctx context.Context) {
	days := h.Settings.Current().GetHistory().GetRetentionDays()
	if days == 0 {
		return
	}
	cutoff := time.Now().AddDate(0, 0, -int(days))
	for _, name := range h.Agents.Names() {
		all, _, err := h.list(name, "", 0, -1)
		for _, c := range all {
			if err != nil || ctx.Err() != nil || c.GetCurrent() || c.GetUpdated().AsTime().After(cutoff) {
				continue
			}
			err = h.delete(ctx, name, c.GetId(), func(tx *store.Tx) error {
				head, err := conversation.Head(tx, name)
				if head.GetConversation() == c.GetId() {
					return errCurrent
				}
				return err
			})
		}
		if err != nil && !errors.Is(err, errCurrent) {
			slog.Error("old conversations could not be deleted", "agent", name, "error", err)
		}
	}
}
