package tasks

import "testing"

func TestCloseWaitsForWhatRunsAndStartsNothingMore(t *testing.T) {
	g := New()
	ended, late := false, true
	g.Go(func() {
		<-g.Ctx.Done()
		late, ended = g.Go(func() { t.Error("a goroutine began after Close") }), true
	})
	if g.Close(); !ended || late {
		t.Errorf("ended: %t; a late goroutine was taken: %t", ended, late)
	}
}
