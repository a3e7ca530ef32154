// Package secret keeps keys and passwords: encrypted in the store, referred to by name, and never
// given back over the API.
package secret

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/renameio/v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// KeyFile is beside the store, and contains the key that secrets are encrypted with.
const KeyFile = "secret.key"

const maxValue = 64 << 10

type sealed struct {
	Value   []byte    `json:"value"`
	Updated time.Time `json:"updated"`
}

var (
	table     = store.JSON[sealed]("secrets")
	validName = text.Pattern(`^[A-Z_][A-Z0-9_]*$`, 128)
)

// Vault keeps the secrets. Register listeners and users before the plane starts.
type Vault struct {
	db        *store.DB
	aead      cipher.AEAD
	listeners []func()
	users     []func() []string
	needed    []func() []string

	mu     sync.RWMutex
	stored map[string]*sealed
}

// Open loads the secrets, making the key file if there is none.
func Open(db *store.DB, dir string) (*Vault, error) {
	v := &Vault{db: db, stored: map[string]*sealed{}}
	err := db.View(func(tx *store.Tx) error {
		return table.Scan(tx, store.Range{}, func(key store.Key, s *sealed) bool {
			v.stored[key.FirstName()] = s
			return true
		})
	})
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, KeyFile)
	key, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		// Secrets sealed under a lost key stay listed, and say so when they are used.
		key = make([]byte, 32)
		_, _ = rand.Read(key) // it never fails
		if err = renameio.WriteFile(path, key, 0o600, renameio.WithTempDir(dir)); err == nil {
			err = store.SyncDir(dir)
		}
	}
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged (%w); put a copy in its place, or remove it and set each secret again", path, err)
	}
	v.aead, err = cipher.NewGCMWithRandomNonce(block)
	return v, err
}

// Bucket names where the secrets are stored, so that a copy of the store can leave them out.
func Bucket() string { return table.Bucket() }

// CopyTo sets each stored secret in another vault.
func (v *Vault) CopyTo(other *Vault) error {
	for _, name := range v.storedNames() {
		value, err := v.Get(name)
		if err == nil {
			err = other.Set(name, []byte(value))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// OnChange calls fn after a secret is set or removed.
func (v *Vault) OnChange(fn func()) { v.listeners = append(v.listeners, fn) }

// InUse is MayUse for secrets that something cannot work without: HealthCheck reports those that are missing.
func (v *Vault) InUse(fn func() []string) {
	v.MayUse(fn)
	v.needed = append(v.needed, fn)
}

// MayUse has List show those of fn's names that the environment supplies.
func (v *Vault) MayUse(fn func() []string) { v.users = append(v.users, fn) }

// Name returns a secret's name as it is stored. The error leaves the input out: it may be the value.
func Name(name string) (string, error) {
	if name = strings.ToUpper(strings.TrimSpace(name)); !validName(name) {
		return "", fault.Invalid.New("a secret's name is letters, digits and underscores, like OPENAI_API_KEY; its value goes to `squad key set NAME` on standard input")
	}
	return name, nil
}

// IsName tells a secret's name from a value typed in its place, which is seldom all capitals.
func IsName(word string) bool { return validName(word) && word == strings.ToUpper(word) }

func (v *Vault) find(name string) (clean string, s *sealed, env string) {
	clean = strings.ToUpper(strings.TrimSpace(name))
	v.mu.RLock()
	defer v.mu.RUnlock()
	return clean, v.stored[clean], strings.TrimSpace(os.Getenv(clean))
}

// Get returns the stored secret, or else squadd's environment variable of that name.
func (v *Vault) Get(name string) (string, error) {
	name, s, env := v.find(name)
	switch {
	case s != nil:
		value, err := v.aead.Open(nil, nil, s.Value, []byte(name))
		if err != nil {
			return "", fault.Precondition.New("the secret %[1]s was stored under another %[2]s; put that file back, or run `squad key set %[1]s`", name, KeyFile)
		}
		return string(value), nil
	case env != "":
		return env, nil
	default:
		return "", fault.Precondition.New("the secret %[1]s has no value; run `squad key set %[1]s`, or export it before starting squadd", name)
	}
}

// Source says where Get would find a secret; unspecified if nowhere.
func (v *Vault) Source(name string) squadv1.SecretSource { return v.describe(name).GetSource() }

func (v *Vault) describe(name string) *squadv1.Secret {
	name, s, env := v.find(name)
	about := &squadv1.Secret{Name: name}
	if s != nil {
		about.Source, about.Updated = squadv1.SecretSource_SECRET_SOURCE_STORE, timestamppb.New(s.Updated)
	} else if env != "" {
		about.Source = squadv1.SecretSource_SECRET_SOURCE_ENVIRONMENT
	}
	return about
}

// Set stores a secret as it was pasted or saved, less the space around it.
func (v *Vault) Set(name string, pasted []byte) error {
	name, err := Name(name)
	if err != nil {
		return err
	}
	if len(pasted) > maxValue {
		return fault.Invalid.New("the value has %d bytes, and a secret can have 64 KiB", len(pasted))
	}
	value, err := text.Decode(pasted)
	if value = strings.TrimSpace(value); err != nil || strings.ContainsAny(value, "\x00\uFFFD") {
		return fault.Invalid.New("the value of %s is not text", name)
	}
	if value == "" {
		return fault.Invalid.New("the value of %[1]s is empty; give it on standard input, or remove it with `squad key rm %[1]s`", name)
	}
	s := &sealed{Value: v.aead.Seal(nil, nil, []byte(value), []byte(name)), Updated: time.Now()}
	return v.change(func(tx *store.Tx) error { return table.Put(tx, store.Name(name), s) }, func() { v.stored[name] = s })
}

// Delete removes a stored secret.
func (v *Vault) Delete(name string) error {
	name, s, env := v.find(name)
	switch {
	case s == nil && env != "":
		return fault.Precondition.New("%s is not stored: it comes from squadd's environment, so unset it there and restart squadd", name)
	case s == nil:
		return fault.NotFound.New("no secret of that name is stored; %s", show.Hint(name, v.storedNames()))
	}
	return v.change(func(tx *store.Tx) error { return table.Delete(tx, store.Name(name)) }, func() { delete(v.stored, name) })
}

// Forget deletes a secret if it is stored. One that comes from the environment stays.
func (v *Vault) Forget(name string) error {
	if v.Source(name) != squadv1.SecretSource_SECRET_SOURCE_STORE {
		return nil
	}
	return v.Delete(name)
}

func (v *Vault) change(write func(*store.Tx) error, remember func()) error {
	err := v.db.Update(func(tx *store.Tx) error {
		tx.OnCommit(func() {
			v.mu.Lock()
			defer v.mu.Unlock()
			remember()
		})
		return write(tx)
	})
	if err != nil {
		return err
	}
	for _, fn := range v.listeners {
		fn()
	}
	return nil
}

func (v *Vault) storedNames() []string {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return slices.Sorted(maps.Keys(v.stored))
}

// List describes the stored secrets and those in use from the environment, by name.
func (v *Vault) List() []*squadv1.Secret {
	names := v.storedNames()
	for _, user := range v.users {
		names = append(names, user()...)
	}
	byName := map[string]*squadv1.Secret{}
	for _, name := range names {
		if about := v.describe(name); about.GetSource() != squadv1.SecretSource_SECRET_SOURCE_UNSPECIFIED {
			byName[about.GetName()] = about
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *squadv1.Secret) int { return strings.Compare(a.GetName(), b.GetName()) })
}
