// Package feed is the plane's one stream of what every agent runs, answers and spends.
package feed

import (
	"context"
	"log/slog"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/squadplane/squad/plane/internal/base/broadcast"
	"github.com/squadplane/squad/plane/internal/base/paging"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/agent"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	keep      = 100_000
	trimEvery = 512
	lineBytes = 400
)

var lines = store.Proto[squadv1.FeedLine]("feed")

// Line is something to say on the feed. Its text is folded into one short line.
type Line struct {
	Agent, Label, Text string
	Failed             bool
}

// Feed keeps the latest lines.
type Feed struct {
	db      *store.DB
	agents  *agent.Registry
	changed broadcast.Signal
}

// New returns the feed. A purged agent's lines go with it.
func New(db *store.DB, agents *agent.Registry) *Feed {
	agents.Hook(agent.Hooks{Purge: func(tx *store.Tx, name string) error {
		return Forget(tx, name, agents.Get(name).GetCreated().AsTime())
	}})
	return &Feed{db: db, agents: agents}
}

// Forget deletes an agent's lines from a time on.
func Forget(tx *store.Tx, name string, since time.Time) error {
	var keys []store.Key
	err := lines.Scan(tx, store.Range{Backwards: true}, func(key store.Key, line *squadv1.FeedLine) bool {
		if line.GetTime().AsTime().Before(since) {
			return false
		}
		if line.GetAgent() == name {
			keys = append(keys, key)
		}
		return true
	})
	if err != nil {
		return err
	}
	return lines.DeleteKeys(tx, keys)
}

// Add writes a line with the rest of tx.
func (f *Feed) Add(tx *store.Tx, line Line) error {
	seq, err := lines.Next(tx)
	if err != nil {
		return err
	}
	if seq > keep && seq%trimEvery == 0 {
		if err := lines.DeleteKeys(tx, lines.Keys(tx, store.Range{Past: store.Number(seq - keep), Backwards: true})); err != nil {
			return err
		}
	}
	tx.OnCommit(f.changed.Fire)
	return lines.Put(tx, store.Number(seq), &squadv1.FeedLine{
		Seq: seq, Time: timestamppb.Now(), Agent: line.Agent, Failed: line.Failed,
		Label: text.Line(line.Label, 64), Text: text.Line(line.Text, lineBytes),
	})
}

// Say writes a line by itself. It must not be called inside a transaction.
func (f *Feed) Say(line Line) {
	if err := f.db.Update(func(tx *store.Tx) error { return f.Add(tx, line) }); err != nil {
		slog.Error("a feed line was lost", "agent", line.Agent, "text", line.Text, "error", err)
	}
}

// Register serves FeedService.
func (f *Feed) Register(g *grpc.Server) { squadv1.RegisterFeedServiceServer(g, service{feed: f}) }

type service struct {
	squadv1.UnimplementedFeedServiceServer
	feed *Feed
}

func (s service) WatchFeed(req *squadv1.WatchFeedRequest, stream squadv1.FeedService_WatchFeedServer) (err error) {
	name, after := req.GetAgent(), req.GetAfter()
	if name != "" {
		if name, err = s.feed.agents.Resolve(name); err != nil {
			return err
		}
	}
	if req.After == nil {
		if after, err = s.feed.tailStart(name, req.GetTail()); err != nil {
			return err
		}
	}
	for {
		changed := s.feed.changed.Next()
		batch, err := s.feed.db.Read(func(tx *store.Tx) ([]*squadv1.FeedLine, error) {
			return lines.List(tx, store.Range{Past: store.Number(after), Limit: paging.Most})
		})
		if err != nil {
			return err
		}
		resp := &squadv1.WatchFeedResponse{}
		for _, line := range batch {
			if after = line.GetSeq(); name == "" || line.GetAgent() == name {
				resp.Lines = append(resp.Lines, line)
			}
		}
		if len(resp.Lines) > 0 {
			if err := stream.Send(resp); err != nil {
				return err
			}
		}
		if len(batch) == paging.Most {
			continue
		}
		if !req.GetFollow() {
			return nil
		}
		select {
		case <-changed:
		case <-stream.Context().Done():
			return context.Cause(stream.Context())
		}
	}
}

// tailStart returns the seq after which come the last n lines of an agent, or of all.
func (f *Feed) tailStart(name string, n uint32) (after uint64, err error) {
	err = f.db.View(func(tx *store.Tx) error {
		return lines.Scan(tx, store.Range{Backwards: true}, func(_ store.Key, line *squadv1.FeedLine) bool {
			if n == 0 {
				after = line.GetSeq()
				return false
			}
			if name == "" || line.GetAgent() == name {
				n--
			}
			return true
		})
	})
	return after, err
}
