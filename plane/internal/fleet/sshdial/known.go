package sshdial

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// UnknownKey is the error for a server that known_hosts has no key for.
type UnknownKey struct {
	// Address is the server as known_hosts names it, and File is where its key belongs.
	Address, File string
	// Key is in the form of authorized_keys.
	Key, Type, Fingerprint string
	Hashed                 bool
}

func (k *UnknownKey) Error() string {
	return fmt.Sprintf("%s shows a key that is not trusted yet: %s %s", k.Address, k.Type, k.Fingerprint)
}

// ErrChangedKey is the error for a key that known_hosts contradicts or revokes.
var ErrChangedKey = errors.New("refused the host's key")

// Known reads and adds to known_hosts files. Its zero value is ready.
type Known struct {
	mu    sync.Mutex
	files map[string]*knownFile
}

// knownFile is one file as it was when last read.
type knownFile struct {
	path        string
	content     []byte
	check       ssh.HostKeyCallback
	authorities map[int]bool // by line
}

func (k *Known) read(path string) (*knownFile, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	content, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if old := k.files[path]; old != nil && bytes.Equal(old.content, content) {
		return old, nil
	}
	// ssh skips a line that it cannot read, where knownhosts refuses the whole file. So it gets a
	// copy with those lines blank.
	f := &knownFile{path: path, content: content, authorities: map[int]bool{}}
	lines := strings.Split(strings.TrimPrefix(string(content), "\ufeff"), "\n")
	for i, line := range lines {
		fields := strings.Fields(line)
		wanted := 3
		if strings.HasPrefix(strings.TrimSpace(line), "@") {
			wanted++
		}
		lines[i] = strings.Join(fields[:min(wanted, len(fields))], " ")
		marker, _, _, _, _, err := ssh.ParseKnownHosts([]byte(lines[i]))
		if f.authorities[i+1] = marker == "cert-authority"; err != nil {
			lines[i] = ""
		}
	}
	clean, err := os.CreateTemp("", "squad-known-hosts")
	if err != nil {
		return nil, err
	}
	defer os.Remove(clean.Name())
	_, err = clean.WriteString(strings.Join(lines, "\n"))
	if err = errors.Join(err, clean.Close()); err != nil {
		return nil, err
	}
	if f.check, err = knownhosts.New(clean.Name()); err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), clean.Name(), path))
	}
	if k.files == nil {
		k.files = map[string]*knownFile{}
	}
	k.files[path] = f
	return f, nil
}

// verifier checks the key of one server.
type verifier struct {
	route   *Route
	address string
	files   []*knownFile
}

func (k *Known) verifier(r *Route) (*verifier, error) {
	v := &verifier{route: r, address: r.Address()}
	if r.keyAlias != "" {
		v.address = net.JoinHostPort(r.keyAlias, "22")
	}
	for _, path := range r.knownHosts {
		f, err := k.read(path)
		if err != nil {
			return nil, err
		}
		v.files = append(v.files, f)
	}
	return v, nil
}

// listed returns the server's own keys, and whether an authority vouches for it.
func (v *verifier) listed() (keys []knownhosts.KnownKey, certified bool) {
	// The library tells what it has only by refusing a key.
	nobody, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	for _, f := range v.files {
		refusal, _ := errors.AsType[*knownhosts.KeyError](f.check(v.address, &net.TCPAddr{}, nobody))
		if refusal == nil {
			continue
		}
		for _, want := range refusal.Want {
			if want.Filename = f.path; f.authorities[want.Line] {
				certified = true
			} else {
				keys = append(keys, want)
			}
		}
	}
	return keys, certified
}

// algorithms puts the types of the listed keys first, or a server with several would show another.
func (v *verifier) algorithms() (order []string) {
	keys, certified := v.listed()
	var plain []string
	for _, name := range ssh.SupportedAlgorithms().HostKeys {
		if !strings.Contains(name, "-cert-") {
			plain = append(plain, name)
		} else if certified {
			order = append(order, name)
		}
	}
	for _, known := range keys {
		if known.Key.Type() == ssh.KeyAlgoRSA {
			order = append(order, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		} else if slices.Contains(plain, known.Key.Type()) {
			order = append(order, known.Key.Type())
		}
	}
	return append(append(order, ssh.KeyAlgoED25519), plain...)
}

func (v *verifier) check(_ string, _ net.Addr, key ssh.PublicKey) error {
	name, shown := knownhosts.Normalize(v.address), []ssh.PublicKey{key}
	if cert, ok := key.(*ssh.Certificate); ok {
		key, shown = cert.Key, append(shown, cert.Key)
	}
	trusted := false
	for _, f := range v.files {
		for _, candidate := range shown {
			err := f.check(v.address, &net.TCPAddr{}, candidate)
			if revoked, ok := errors.AsType[*knownhosts.RevokedError](err); ok {
				return fmt.Errorf("%w: %s:%d revokes the key of %s", ErrChangedKey, f.path, revoked.Revoked.Line, name)
			}
			trusted = trusted || err == nil
		}
	}
	if trusted {
		return nil
	}
	if keys, _ := v.listed(); len(keys) > 0 {
		return fmt.Errorf("%w: %s shows %s, and %s:%d has another. Someone may be in between. If it was changed on purpose, the operator runs: ssh-keygen -f %s -R '%s'",
			ErrChangedKey, name, ssh.FingerprintSHA256(key), keys[0].Filename, keys[0].Line, keys[0].Filename, name)
	}
	return &UnknownKey{
		Address: name, File: v.route.knownHosts[0], Hashed: v.route.hashed,
		Key: strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))), Type: key.Type(), Fingerprint: ssh.FingerprintSHA256(key),
	}
}

// Trust adds a key to its file, unless that has one for the server by now.
func (k *Known) Trust(key *UnknownKey) error {
	address := strings.NewReplacer("[", "", "]:", " ").Replace(key.Address) + " 22"
	parts := strings.Fields(address)
	v, err := k.verifier(&Route{Host: parts[0], Port: parts[1], knownHosts: []string{key.File}})
	if err != nil {
		return err
	}
	if keys, _ := v.listed(); len(keys) > 0 {
		return nil
	}
	line := key.Address
	if key.Hashed {
		line = knownhosts.HashHostname(line)
	}
	if content := v.files[0].content; len(content) > 0 && !bytes.HasSuffix(content, []byte("\n")) {
		line = "\n" + line
	}
	if err := os.MkdirAll(filepath.Dir(key.File), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(key.File, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(f, line, key.Key)
	return errors.Join(err, f.Sync(), f.Close())
}
