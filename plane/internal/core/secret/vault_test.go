package secret

import (
	"bytes"
	"encoding/base64"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const canary = "sk-canary-0123456789a"

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// fixture is a vault that holds canary as TEST_KEY.
type fixture struct {
	*Vault
	*testing.T
	dir string
}

func open(t *testing.T) *fixture {
	f := &fixture{T: t, dir: t.TempDir()}
	f.Vault = must(Open(must(store.Open(f.dir)), f.dir))
	t.Cleanup(func() { check(f.db.Close()) })
	check(f.Set("TEST_KEY", []byte(canary)))
	return f
}

func (f *fixture) reopen() {
	check(f.db.Close())
	f.Vault = must(Open(must(store.Open(f.dir)), f.dir))
}

func (f *fixture) keyFile() string { return filepath.Join(f.dir, KeyFile) }

func (f *fixture) holds(name, want string) {
	f.Helper()
	if got, err := f.Get(name); got != want || err != nil {
		f.Errorf("%s is %.40q, %v; want %.40q", name, got, err, want)
	}
}

func (f *fixture) refused(err error, class fault.Class, says string) {
	f.Helper()
	if !errors.Is(err, class) || !strings.Contains(err.Error(), says) || strings.Contains(strings.ToLower(err.Error()), canary) {
		f.Errorf("got %v; want %q, saying %q and no value", err, class, says)
	}
}

func TestASecretIsSealedAtRest(t *testing.T) {
	f := open(t)
	f.reopen()
	f.holds("TEST_KEY", canary)
	var disk []byte
	for _, file := range must(os.ReadDir(f.dir)) {
		disk = append(disk, must(os.ReadFile(filepath.Join(f.dir, file.Name())))...)
	}
	for text, want := range map[string]bool{"TEST_KEY": true, canary: false, base64.StdEncoding.EncodeToString([]byte(canary)): false} {
		if bytes.Contains(disk, []byte(text)) != want {
			t.Errorf("%s is on the disk: %t", text, !want)
		}
	}
	if mode := must(os.Stat(f.keyFile())).Mode(); mode != 0o600 {
		t.Errorf("the key file is %s", mode)
	}
}

func TestTheAPINamesSecretsAndGivesNoValue(t *testing.T) {
	f := open(t)
	t.Setenv("TEST_EXPORTED", canary)
	t.Setenv("TEST_UNUSED", canary)
	f.MayUse(func() []string { return []string{"TEST_EXPORTED", "TEST_UNSET"} })
	api := service{vault: f.Vault}
	set := must(api.SetSecret(t.Context(), &squadv1.SetSecretRequest{Name: "TEST_NEW", Value: []byte(canary)}))
	list := must(api.ListSecrets(t.Context(), &squadv1.ListSecretsRequest{}))
	if said := prototext.Format(set) + prototext.Format(list); strings.Contains(said, canary) {
		t.Errorf("the API said %s", said)
	}
	var names []string
	for _, s := range list.GetSecrets() {
		names = append(names, s.GetName())
	}
	if got := strings.Join(names, " "); got != "TEST_EXPORTED TEST_KEY TEST_NEW" {
		t.Errorf("it lists %s", got)
	}
}

func TestAStoredSecretWinsOverTheEnvironmentUntilItIsDeleted(t *testing.T) {
	f := open(t)
	t.Setenv("TEST_KEY", "exported")
	f.holds("TEST_KEY", canary)
	check(f.Delete("TEST_KEY"))
	f.reopen()
	f.holds("TEST_KEY", "exported")
	f.refused(f.Delete("TEST_KEY"), fault.Precondition, "environment")
	f.refused(f.Delete("TEST_UNSET"), fault.NotFound, "no secret of that name")
}

func TestAWrongKeyFileLosesNothing(t *testing.T) {
	f := open(t)
	right := must(os.ReadFile(f.keyFile()))
	check(os.WriteFile(f.keyFile(), make([]byte, len(right)), 0o600))
	f.reopen()
	_, err := f.Get("TEST_KEY")
	f.refused(err, fault.Precondition, "another secret.key")

	check(os.WriteFile(f.keyFile(), right, 0o600))
	f.reopen()
	f.holds("TEST_KEY", canary)
}

func TestWithoutItsKeyFileASecretAsksToBeSetAgain(t *testing.T) {
	f := open(t)
	check(os.Remove(f.keyFile()))
	f.reopen()
	_, err := f.HealthCheck(t.Context())
	f.refused(err, fault.Precondition, "squad key set TEST_KEY")

	check(f.Set("TEST_KEY", []byte("again")))
	f.reopen()
	f.holds("TEST_KEY", "again")
}

func TestADamagedKeyFileIsRefusedAndLeftAlone(t *testing.T) {
	f := open(t)
	check(os.WriteFile(f.keyFile(), []byte("short"), 0o600))
	if _, err := Open(f.db, f.dir); err == nil || !strings.Contains(err.Error(), "secret.key is damaged") {
		t.Errorf("got %v", err)
	}
	if left := string(must(os.ReadFile(f.keyFile()))); left != "short" {
		t.Errorf("the file became %q", left)
	}
}

func TestASealedValueOpensOnlyForItsPurpose(t *testing.T) {
	f := open(t)
	kept := f.Seal("login", []byte(canary))
	f.reopen()
	if got := string(must(f.Unseal("login", kept))); got != canary {
		t.Errorf("got %q", got)
	}
	if _, err := f.Unseal("authority", kept); err == nil {
		t.Error("it opened for another purpose")
	}
}

func TestNamesIgnoreCaseAndABadOneIsNotRepeated(t *testing.T) {
	f := open(t)
	f.holds(" test_key\n", canary)
	check(f.Set(strings.Repeat("a", 128), []byte("long")))
	f.holds(strings.Repeat("A", 128), "long")
	for _, name := range []string{"", "1KEY", "MY KEY", "CLÉ", strings.Repeat("A", 129), canary} {
		f.refused(f.Set(name, []byte("value")), fault.Invalid, "letters, digits and underscores")
	}
}

func TestAValueIsStoredAsTheTextThatWasMeant(t *testing.T) {
	f := open(t)
	longest := strings.Repeat("a", 64<<10)
	for pasted, want := range map[string]string{"\tkey\r\n": "key", "\uFEFFkey": "key", "\xff\xfek\x00e\x00y\x00": "key", "two\nlines\n": "two\nlines", longest: longest} {
		check(f.Set("TEST_KEY", []byte(pasted)))
		f.holds("TEST_KEY", want)
	}
}

func TestABadValueLeavesTheOldOne(t *testing.T) {
	f := open(t)
	for pasted, says := range map[string]string{"\r\n": "empty", canary + "\x00": "not text", strings.Repeat("a", 64<<10+1): "64 KiB"} {
		f.refused(f.Set("TEST_KEY", []byte(pasted)), fault.Invalid, says)
	}
	f.holds("TEST_KEY", canary)
}
