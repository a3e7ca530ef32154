package store

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// The test runs itself again, as the process that is to end.
func TestAPanicWhileWritingEndsTheProcessEvenUnderAHandlerThatRecovers(t *testing.T) {
	if dir := os.Getenv("PANIC_STORE"); dir != "" {
		panicInHandler(t, dir, os.Getenv("PANIC_IN"))
		return
	}
	for where, saved := range map[string]int{"Update": 0, "OnCommit": 1} {
		dir := t.TempDir()
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "PANIC_STORE="+dir, "PANIC_IN="+where, "GORACE=atexit_sleep_ms=0")
		out, _ := child.CombinedOutput()
		if child.ProcessState.ExitCode() != 2 || !strings.Contains(string(out), "writing the store: boom") || !strings.Contains(string(out), "panicInHandler") {
			t.Errorf("after a panic in %s: %v\n%s", where, child.ProcessState, out)
		}
		if got := stored(t, dir, numbers.Bucket()); len(got) != saved {
			t.Errorf("after a panic in %s, the store has %q", where, got)
		}
	}
}

func panicInHandler(t *testing.T, dir, where string) {
	db, err := Open(dir)
	must(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		_ = db.Update(func(tx *Tx) error {
			tx.OnCommit(func() { panic("boom") })
			err := numbers.Put(tx, Number(1), new(uint64(1)))
			if where == "Update" {
				panic("boom")
			}
			return err
		})
	}))
	if resp, err := server.Client().Get(server.URL); err == nil {
		must(t, resp.Body.Close())
	}
}
