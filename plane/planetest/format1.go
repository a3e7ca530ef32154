package planetest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/squadplane/squad/plane/planetest/fakemodel"
	"github.com/squadplane/squad/plane/planetest/faketelegram"
	"github.com/squadplane/squad/plane/planetest/rig"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/proto/statedir"
)

// The Telegram accounts of the format 1 plane, and the passphrase of its backup. The operator's
// private chat has the id of their account.
const (
	Format1Operator   = 5_000_000_001
	Format1Member     = 5_000_000_002
	Format1Group      = -1_001_000_000_003
	Format1Passphrase = "format one fixture"
)

// Format1 is a plane whose state was written in format 1; testdata/format1/README.md says what it
// holds. It starts on standby, until `squad release`.
type Format1 struct {
	*Plane
	// ScoutBot and ClerkBot are those agents' bots, on a new stand-in for Telegram.
	ScoutBot, ClerkBot *faketelegram.Bot
}

// Format1File returns the path of state.tar.gz or backup.tar.gz.age.
func Format1File(name string) string {
	return filepath.Join(Root(), "plane", "planetest", "testdata", "format1", name)
}

// StartFormat1 starts a plane on the format 1 store. The agents' volumes are empty.
func StartFormat1(t testing.TB, script fakemodel.Script, options ...Option) *Format1 {
	t.Helper()
	return reconnect(Start(t, script, append(options, ownHome, func(p *Plane) { UnpackFormat1(t, p.State) })...))
}

// RestoreFormat1 restores the format 1 backup, with the agents' files, into a new plane. Its cards
// keep their deadlines, so they may have been denied.
func RestoreFormat1(t testing.TB, script fakemodel.Script, options ...Option) *Format1 {
	t.Helper()
	p := Start(t, script, append(options, ownHome)...)
	p.Squad("config", "unset", "default_model", "models", "providers")
	passphrase := filepath.Join(p.Home(), "passphrase")
	Must(t, os.WriteFile(passphrase, []byte(Format1Passphrase), 0o600))
	p.Squad("restore", Format1File("backup.tar.gz.age"), "--passphrase-file", passphrase)
	p.Configure(rig.ModelSettings(fakemodel.Chat, p.Model.URL))
	return reconnect(p)
}

// ownHome keeps a plane that has SSH hosts away from the user's keys.
func ownHome(p *Plane) { p.Env = append(p.Env, "HOME="+p.Home(), "SSH_AUTH_SOCK=") }

// UnpackFormat1 puts the format 1 state in dir, on standby. It gets an id of its own, so that tests
// share no containers, and its cards get a day from now.
func UnpackFormat1(t testing.TB, dir string) {
	t.Helper()
	Must(t, os.MkdirAll(dir, 0o700))
	Must(t, exec.Command("tar", "-xzf", Format1File("state.tar.gz"), "-C", dir).Run())
	Must(t, statedir.Hold(dir, "its addresses are those of stand-ins that are gone"))
	db, err := bolt.Open(filepath.Join(dir, statedir.StoreName), 0o600, nil)
	Must(t, err)
	Must(t, errors.Join(db.Update(func(tx *bolt.Tx) error {
		cards := tx.Bucket([]byte("approvals"))
		c := cards.Cursor()
		for key, raw := c.First(); key != nil; key, raw = c.Next() {
			card := &squadv1.Approval{}
			Must(t, proto.Unmarshal(raw, card))
			card.Expires = timestamppb.New(time.Now().Add(24 * time.Hour))
			renewed, err := proto.Marshal(card)
			Must(t, errors.Join(err, cards.Put(key, renewed)))
			c.Seek(key) // a Put invalidates the cursor
		}
		return tx.Bucket([]byte("meta")).Put([]byte("identity"), fmt.Appendf(nil, `{"format":1,"plane":%q}`, strings.ToLower(rand.Text()[:10])))
	}), db.Close()))
}

// reconnect replaces every stored address, since another program may have that port by now. Telegram
// gets a stand-in, and the rest a listener that hangs up.
func reconnect(p *Plane) *Format1 {
	down, err := net.Listen("tcp", "127.0.0.1:0")
	Must(p.t, err)
	p.t.Cleanup(func() { _ = down.Close() })
	go func() {
		for conn, err := down.Accept(); err == nil; conn, err = down.Accept() {
			_ = conn.Close()
		}
	}()
	telegram := faketelegram.Start(p.t)
	const firstUpdate = 1000 // past those that the store has seen
	f := &Format1{Plane: p, ScoutBot: telegram.NewBot(7001, firstUpdate), ClerkBot: telegram.NewBot(7002, firstUpdate)}
	f.ScoutBot.DeleteWebhook()
	f.ClerkBot.DeleteWebhook()
	p.Configure(fmt.Sprintf(`telegram.base_url = %q
email = {imap = "imap://%[2]s", smtp = "smtp://%[2]s"}
outlook = {login_url = "http://%[2]s", graph_url = "http://%[2]s"}
mcp.notes.url = "http://%[2]s"
hosts = {app.ssh = "%[2]s", fresh.ssh = "%[2]s"}`, telegram.URL, down.Addr()))
	return f
}
