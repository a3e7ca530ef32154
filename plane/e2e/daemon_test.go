package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
)

// refusedStart runs squadd, which must refuse, and returns what it says.
func refusedStart(t *testing.T, p *planetest.Plane, args ...string) string {
	t.Helper()
	out, err := p.Command(t.Context(), "squadd", args...).CombinedOutput()
	if err == nil {
		t.Fatalf("squadd ran: %s", out)
	}
	return string(out)
}

func TestTheDaemonOwnsItsStateDirectory(t *testing.T) {
	t.Parallel()
	p := planetest.Start(t, planetest.Obey, planetest.NoDocker)
	p.Squad("new", "scout")
	socket, file := filepath.Join(p.State, "squad.sock"), filepath.Join(p.State, store.FileName)
	for path, want := range map[string]os.FileMode{p.State: 0o700, socket: 0o600, file: 0o600, filepath.Join(p.State, "secret.key"): 0o600} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: %v, %v", path, info, err)
		}
	}
	planetest.Contains(t, refusedStart(t, p), "another squadd is running")
	planetest.Contains(t, refusedStart(t, p, "--state", filepath.Join(t.TempDir(), strings.Repeat("deep/", 30))), "socket")

	// A kill leaves the socket behind.
	p.Restart(syscall.SIGKILL)
	planetest.Contains(t, p.Squad(), "scout", "Docker")
	planetest.Contains(t, p.Squad("wake", "$ true"), "Docker")
	planetest.Must(t, p.Stop(syscall.SIGTERM))
	if _, err := os.Stat(socket); err == nil {
		t.Error("a clean stop left the socket")
	}
	planetest.Contains(t, p.Squad(), p.State, store.FileName)
	planetest.Contains(t, p.Refused("ls"), "squadd")

	db, err := bolt.Open(file, 0o600, nil)
	planetest.Must(t, err)
	planetest.Must(t, db.Update(func(tx *bolt.Tx) error {
		return tx.Bucket([]byte("meta")).Put([]byte("identity"), []byte(`{"format":999,"plane":"x"}`))
	}))
	planetest.Must(t, db.Close())
	newer, err := os.ReadFile(file)
	planetest.Must(t, err)
	for want, content := range map[string][]byte{"newer squad": newer, "empty": {}, "damaged": newer[:3*os.Getpagesize()]} {
		planetest.Must(t, os.WriteFile(file, content, 0o600))
		planetest.Contains(t, refusedStart(t, p), want, "left as it is")
		if after, _ := os.ReadFile(file); !bytes.Equal(after, content) {
			t.Errorf("the %s store was changed", want)
		}
	}
}

func TestBadInputNamesItsCauseAndChangesNothing(t *testing.T) {
	t.Parallel()
	p := planetest.Start(t, planetest.Obey, planetest.NoDocker)
	p.Squad("new", "scout")
	before := p.Squad("config", "export")
	for want, args := range map[string][]string{
		"letters":        {"new", "../up"},
		"already":        {"new", "Scout"},
		`"scripted"`:     {"new", "other", "--model", "scriptd"},
		"memory":         {"config", "set", "sandbox.memroy", "1g"},
		"length of time": {"config", "set", "llm.idle_timeout", "soon"},
		`"bash"`:         {"config", "set", "tools.bsh", "confirm"},
		"no command":     {"do", "/etc/hosts", "is", "wrong"},
	} {
		planetest.Contains(t, p.Refused(args...), want)
	}
	for want, file := range map[string]string{
		"line 2":             "default_limit_usd = 9\n[sandbox",
		"default_limit_usd":  "default_limit_usd = 9\ndefault_limt_usd = 1",
		"input_usd_per_mtok": "default_limit_usd = 9\n[models.free]\nprovider = 'scripted'\nid = 'unheard-of'\ncontext_tokens = 9000",
		"1 MiB":              strings.Repeat("# padding\n", 120_000),
	} {
		planetest.Contains(t, p.Begin(strings.NewReader(file), "config", "apply", "-").Wait().Stderr, want)
	}
	planetest.Contains(t, p.Begin(strings.NewReader(strings.Repeat("x", 5<<20)), "wake", "-").Wait().Stderr, "1 MiB")
	if after := p.Squad("config", "export"); after != before || strings.Contains(p.Squad("ls"), "other") || len(p.Model.Requests()) > 0 {
		t.Errorf("something changed:\n%s", after)
	}
}

func TestAKeyIsWriteOnlyAndARefusedOneIsReportedAtOnce(t *testing.T) {
	t.Parallel()
	const right, wrong = "sk-right-0123456789", "sk-wrong-0123456789"
	p := planetest.Start(t, fakemodel.Sequence(fakemodel.Say("in")), planetest.NoDocker, planetest.Env("LOCAL_KEY="+wrong))
	p.Refusals = true
	p.Model.RequireKey(right)
	p.Squad("new", "scout")
	p.Configure("providers.scripted.key = 'LOCAL_KEY'")
	planetest.Contains(t, p.Refused("wake", "hi"), "squad key set LOCAL_KEY")
	p.Begin(strings.NewReader("\ufeff "+right+" \r\n"), "key", "set", "local_key").Wait()
	p.Restart(syscall.SIGTERM)
	planetest.Contains(t, p.Squad("wake", "hi"), "in")

	raw, err := os.ReadFile(filepath.Join(p.State, store.FileName))
	planetest.Must(t, err)
	feed := p.Squad("logs", "--no-follow")
	planetest.Contains(t, feed, "401")
	planetest.Lacks(t, string(raw)+feed+p.Log()+p.Squad("transcript")+p.Squad("config", "export")+p.Squad("key", "ls", "--json"), right, wrong)
}
