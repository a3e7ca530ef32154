package turn

import (
	"errors"
	"time"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/proto/backoff"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// A turn gathers what it has to write, and commits it all before its next effect on the world.
// A step therefore costs two commits: one before the request, and one before the call.

// storeError is a failure of the store. It ends no turn: the turn goes on from its last commit.
type storeError struct{ error }

func (e storeError) Unwrap() error { return e.error }

// log adds an entry to the next commit.
func (t *turn) log(e *squadv1.Entry) {
	e.Turn = t.Seq
	t.entries = append(t.entries, e)
	t.step.Apply(e)
	if t.window != nil {
		t.window.Apply(e)
	}
}

// write adds a write to the next commit. It runs before the entries are appended.
func (t *turn) write(fn func(*store.Tx) error) { t.writes = append(t.writes, fn) }

// say adds a feed line to the next commit.
func (t *turn) say(label, said string, failed bool) {
	t.write(func(tx *store.Tx) error {
		return t.Feed.Add(tx, feed.Line{Agent: t.Agent, Label: label, Text: said, Failed: failed})
	})
}

// notice tells the operator something, and the model too if prompt is set.
func (t *turn) notice(kind squadv1.NoticeKind, said, prompt string) {
	t.log(&squadv1.Entry{Body: &squadv1.Entry_Notice{Notice: &squadv1.Notice{Kind: kind, Text: text.Valid(said), Prompt: prompt}}})
}

// commit writes what was gathered, with the turn's record.
func (t *turn) commit() error { return t.commitAs(t.rec) }

func (t *turn) commitAs(rec *record) error {
	t.clock()
	err := t.update(func(tx *store.Tx) error {
		for _, write := range t.writes {
			if err := write(tx); err != nil {
				return err
			}
		}
		// The record goes first, so that whoever sees an entry also sees the state it led to.
		if t.Seq != 0 {
			if err := t.save(tx, t.Agent, rec); err != nil {
				return err
			}
		}
		if err := t.Log.Append(tx, t.Agent, t.entries...); err != nil || t.last == nil {
			return err
		}
		return t.last(tx)
	})
	if err != nil {
		t.window = nil // it is ahead of the log
		return storeError{err}
	}
	if n := len(t.entries); n > 0 && t.window != nil {
		t.window.Reached(t.entries[n-1].GetSeq())
	}
	t.entries, t.writes = nil, nil
	return nil
}

// update waits out a full disk. Going back to the last commit would pay for the same reply again
// at every try.
func (t *turn) update(fn func(*store.Tx) error) error {
	retry := backoff.Policy{First: storeRetry / 64, Longest: storeRetry}
	for wait := retry.First; ; wait = retry.Next(wait) {
		err := t.DB.Update(fn)
		if !errors.Is(err, store.ErrFull) || t.cancelled == nil {
			return err
		}
		t.Agents.Set(t.Agent, func(a *squadv1.Agent) {
			a.Activity, a.PauseReason = squadv1.Activity_ACTIVITY_PAUSED, text.Line(err.Error(), 500)
		})
		select {
		case <-time.After(wait):
			t.since = time.Now() // it was not work
		case <-t.cancelled:
			return err
		}
	}
}

// clock adds the time since it was last called to the time worked.
func (t *turn) clock() {
	now := time.Now()
	t.rec.Worked, t.since = t.rec.Worked+now.Sub(t.since), now
}

func validLine(line string) string { return text.Line(line, 500) + "\n" }
