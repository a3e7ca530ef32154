package checkpoint

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/squadplane/squad/plane/internal/base/store"
)

// A pack starts with how much of it is known to be on disk. Then come objects: a hash, a size and
// that many bytes. One file, unlike a file for each object, needs one fsync for any number of them.
const (
	packHead   = 8
	objectHead = sha256.Size + 8
)

var errDamaged = errors.New("the plane's copy is missing or damaged")

type span struct{ at, size int64 }

// pack stores one agent's objects, each named by its SHA-256 in hex.
type pack struct {
	file        *os.File
	objects     map[string]span
	end, synced int64
	buf         []byte
}

// openPack makes the file if need be, and drops whatever a crash left half written.
func openPack(path string) (*pack, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	p := &pack{file: file, objects: map[string]span{}, end: packHead, buf: make([]byte, 32<<10)}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	var head [objectHead]byte
	if _, err := file.ReadAt(head[:packHead], 0); err == nil {
		p.synced = int64(binary.BigEndian.Uint64(head[:]))
	}
	for {
		_, err := file.ReadAt(head[:], p.end)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, errors.Join(err, file.Close())
		}
		id, s := hex.EncodeToString(head[:sha256.Size]), span{p.end + objectHead, int64(binary.BigEndian.Uint64(head[sha256.Size:]))}
		if err != nil || s.size < 0 || s.size > info.Size()-s.at || s.at+s.size > p.synced && p.check(io.Discard, id, s) != nil {
			p.synced = min(p.synced, p.end)
			return p, nil
		}
		p.objects[id], p.end = s, s.at+s.size
	}
}

func (p *pack) has(id string) bool {
	_, found := p.objects[id]
	return found
}

// put stores content, unless it is there already.
func (p *pack) put(content io.Reader) (id string, _ error) {
	hash, at := sha256.New(), p.end+objectHead
	size, err := io.CopyBuffer(io.MultiWriter(hash, io.NewOffsetWriter(p.file, at)), content, p.buf)
	sum := hash.Sum(nil)
	if id = hex.EncodeToString(sum); err != nil || p.has(id) {
		return id, cmp.Or(err, p.file.Truncate(p.end))
	}
	if _, err := p.file.WriteAt(binary.BigEndian.AppendUint64(sum, uint64(size)), p.end); err != nil {
		return "", err
	}
	p.objects[id], p.end = span{at, size}, at+size
	return id, nil
}

// copy writes an object out. If it fails, what was written is not to be used.
func (p *pack) copy(w io.Writer, id string) error {
	if !p.has(id) {
		return errDamaged
	}
	return p.check(w, id, p.objects[id])
}

func (p *pack) check(w io.Writer, id string, s span) error {
	hash := sha256.New()
	_, err := io.CopyBuffer(io.MultiWriter(hash, w), io.NewSectionReader(p.file, s.at, s.size), p.buf)
	if err == nil && hex.EncodeToString(hash.Sum(nil)) != id {
		return errDamaged
	}
	return err
}

// sync makes every object survive a power cut.
func (p *pack) sync() error {
	if p.synced == p.end {
		return nil
	}
	err := p.file.Sync()
	if dir := filepath.Dir(p.file.Name()); p.synced == 0 {
		err = errors.Join(err, store.SyncDir(dir), store.SyncDir(filepath.Dir(dir)))
	}
	if err != nil {
		return err
	}
	// If this write is lost, the next open checks a little more than it had to.
	p.synced = p.end
	_, err = p.file.WriteAt(binary.BigEndian.AppendUint64(nil, uint64(p.end)), 0)
	return err
}

// keepOnly replaces the file with one that has just these objects.
func (p *pack) keepOnly(live map[string]bool) error {
	path := p.file.Name()
	if err := os.RemoveAll(draftOf(path)); err != nil {
		return err
	}
	next, err := openPack(draftOf(path))
	if err != nil {
		return err
	}
	defer os.Remove(draftOf(path))
	defer next.file.Close()
	for id := range live {
		s := p.objects[id]
		if _, err := next.put(io.NewSectionReader(p.file, s.at, s.size)); err != nil {
			return err
		}
	}
	if err := next.sync(); err != nil {
		return err
	}
	if err := os.Rename(draftOf(path), path); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	p.file.Close()
	p.file, p.objects, p.end, p.synced = file, next.objects, next.end, next.synced
	return store.SyncDir(filepath.Dir(path))
}

func draftOf(path string) string { return path + ".new" }
