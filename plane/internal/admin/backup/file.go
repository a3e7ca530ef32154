package backup

import (
	"archive/tar"
	"bufio"
	"cmp"
	"compress/gzip"
	"errors"
	"io"
	"runtime/debug"
	"strings"
	"unicode/utf8"

	"filippo.io/age"
	"golang.org/x/text/unicode/norm"

	"github.com/squadplane/squad/plane/internal/base/fault"
)

// A backup is a gzipped tar of these, in this order. With a passphrase, age encrypts all of it.
const (
	contentsName = "squad-backup.json"
	stateFolder  = "state/"
	homesFolder  = "homes/"
)

const (
	ageMark = "age-encryption.org/"
	// workFactor has scrypt use 128 MiB, which a small server can spare. age's own takes 256.
	workFactor    = 17
	ageWorkFactor = 18

	minPassphrase = 8
	maxPassphrase = 1 << 10
)

var errNotBackup = fault.Invalid.New("this is not a squad backup; give the file as `squad backup` wrote it")

// tidyPassphrase makes the same words the same bytes, however they were typed or saved.
func tidyPassphrase(typed string) (string, error) {
	switch words := strings.TrimSpace(typed); {
	case len(words) > maxPassphrase || strings.ContainsAny(words, "\r\n"):
		return "", fault.Invalid.New("a passphrase is one line of up to 1 KiB")
	case utf8.RuneCountInString(words) < minPassphrase:
		return "", fault.Invalid.New("a passphrase has at least %d characters; a few random words make a good one", minPassphrase)
	default:
		return norm.NFC.String(words), nil
	}
}

// writer writes a backup file.
type writer struct {
	*tar.Writer
	// layers are the compression and the encryption, in the order in which they are closed.
	layers []io.Closer
}

func newWriter(out io.Writer, passphrase string) (*writer, error) {
	w := &writer{}
	if passphrase != "" {
		defer debug.FreeOSMemory()
		passphrase, err := tidyPassphrase(passphrase)
		if err != nil {
			return nil, err
		}
		lock, err := age.NewScryptRecipient(passphrase)
		if err != nil {
			return nil, err
		}
		lock.SetWorkFactor(workFactor)
		sealed, err := age.Encrypt(out, lock)
		if err != nil {
			return nil, err
		}
		out, w.layers = sealed, []io.Closer{sealed}
	}
	zipped, err := gzip.NewWriterLevel(out, gzip.BestSpeed)
	w.Writer, w.layers = tar.NewWriter(zipped), append([]io.Closer{zipped}, w.layers...)
	return w, err
}

// finish writes the trailers, without which the file is refused as cut short.
func (w *writer) finish() error {
	err := w.Close()
	for _, layer := range w.layers {
		err = cmp.Or(err, layer.Close())
	}
	return err
}

func (w *writer) add(h *tar.Header, content io.Reader) error {
	if err := w.WriteHeader(h); err != nil {
		return err
	}
	_, err := io.CopyN(w, content, h.Size)
	return err
}

// reader reads a backup file. Each of its errors says that the file is damaged.
type reader struct {
	tar    *tar.Reader
	zipped io.Reader
	// entry is the current one, or nil at the end of a file that has proved whole.
	entry *tar.Header
}

func newReader(file io.Reader, passphrase string) (*reader, error) {
	buffered := bufio.NewReader(file)
	file = buffered
	if mark, _ := buffered.Peek(len(ageMark)); string(mark) == ageMark {
		var err error
		if file, err = decrypt(file, passphrase); err != nil {
			return nil, err
		}
	}
	zipped, err := gzip.NewReader(file)
	if errors.Is(err, gzip.ErrHeader) || errors.Is(err, io.EOF) {
		return nil, errNotBackup
	} else if err != nil {
		return nil, damaged(err)
	}
	r := &reader{tar: tar.NewReader(zipped), zipped: zipped}
	if err := r.next(); err != nil && !errors.Is(err, tar.ErrHeader) {
		return nil, err
	} else if err != nil || r.entry == nil || r.entry.Name != contentsName {
		return nil, errNotBackup
	}
	return r, nil
}

func decrypt(file io.Reader, passphrase string) (io.Reader, error) {
	if passphrase == "" {
		return nil, fault.Invalid.New("this backup is encrypted; give its passphrase with --passphrase-file, or restore it at a terminal")
	}
	passphrase, err := tidyPassphrase(passphrase)
	if err != nil {
		return nil, err
	}
	key, err := age.NewScryptIdentity(passphrase)
	if err != nil {
		return nil, err
	}
	key.SetMaxWorkFactor(ageWorkFactor)
	defer debug.FreeOSMemory()
	file, err = age.Decrypt(file, key)
	if errors.As(err, new(*age.NoIdentityMatchError)) {
		return nil, fault.Invalid.New("that is not this backup's passphrase")
	}
	return file, damaged(err)
}

func damaged(err error) error {
	if err == nil || err == io.EOF { //nolint:errorlint // readers end with this very one
		return err
	}
	return fault.Invalid.New("the backup is damaged or cut short (%w); copy it again as a binary file, or use another", err)
}

func (r *reader) Read(p []byte) (int, error) {
	n, err := r.tar.Read(p)
	return n, damaged(err)
}

func (r *reader) next() (err error) {
	if r.entry, err = r.tar.Next(); errors.Is(err, io.EOF) {
		// The checksum comes last.
		_, err = io.Copy(io.Discard, r.zipped)
	}
	return damaged(err)
}
