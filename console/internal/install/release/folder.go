// Package release reads release folders, as `make dist` writes them, and the programs in their archives.
package release

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

// SumsName is the list of a folder's files, as sha256sum writes it.
const SumsName = "SHA256SUMS"

const (
	maxSums    = 1 << 20
	maxArchive = 1 << 30
	fetchTime  = 30 * time.Minute
)

// Platform is a system and an architecture, as Go names them.
type Platform struct{ OS, Arch string }

// Here is the platform of this program.
func Here() Platform { return Platform{runtime.GOOS, runtime.GOARCH} }

func (p Platform) String() string { return p.OS + "/" + p.Arch }

// ArchiveName is the name of a version's archive for a platform.
func ArchiveName(version string, p Platform) string {
	return "squad_" + version + "_" + p.OS + "_" + p.Arch + ".tar.gz"
}

// Folder is a release folder: an absolute path, or a URL.
type Folder string

// ParseFolder checks a folder as a person gave it.
func ParseFolder(given string) (Folder, error) {
	if given = strings.TrimSpace(given); !strings.Contains(given, "://") {
		dir, err := filepath.Abs(given)
		return Folder(dir), err
	}
	u, err := url.Parse(given)
	if err != nil {
		return "", fmt.Errorf("the release folder's URL is not valid: %w", errors.Unwrap(err))
	}
	if u.Scheme == "file" {
		return ParseFolder(u.Path)
	}
	return Folder(u.String()), secure(u)
}

// secure refuses an address whose files, checksums included, could be altered in transit.
func secure(u *url.URL) error {
	if u.Scheme == "https" || u.Scheme == "http" && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()) {
		return nil
	}
	return fmt.Errorf("%s could be tampered with on the way; give an https URL, or a folder on this computer", u.Redacted())
}

// String leaves out a URL's credentials.
func (f Folder) String() string {
	u := f.url()
	if u == nil {
		return string(f)
	}
	u.User, u.RawQuery = nil, ""
	return u.String()
}

func (f Folder) url() *url.URL {
	if u, err := url.Parse(string(f)); err == nil && u.Scheme != "" {
		return u
	}
	return nil
}

// fetch copies one of the folder's files to w.
func (f Folder) fetch(ctx context.Context, name string, limit int64, w io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, fetchTime)
	defer cancel()
	body, err := f.open(ctx, name)
	if err == nil {
		defer body.Close()
		var n int64
		if n, err = io.Copy(w, io.LimitReader(body, limit+1)); n > limit {
			err = fmt.Errorf("it is over %d MiB", limit>>20)
		}
	}
	if err != nil {
		return fmt.Errorf("reading %s in %s: %w", name, f, err)
	}
	return nil
}

func (f Folder) open(ctx context.Context, name string) (io.ReadCloser, error) {
	u := f.url()
	if u == nil {
		return os.Open(filepath.Join(string(f), name))
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.JoinPath(name).String(), nil)
	if err != nil {
		return nil, err
	}
	// Otherwise an archive served as "Content-Encoding: gzip" would arrive unpacked.
	req.Header.Set("Accept-Encoding", "identity")
	resp, err := (&http.Client{CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if len(via) >= 10 {
			return errors.New("too many redirects")
		}
		return secure(next.URL)
	}}).Do(req)
	if err != nil {
		return nil, errors.Unwrap(err) // the wrapper has the whole URL
	}
	if resp.StatusCode != http.StatusOK {
		resp.Body.Close()
		return nil, errors.New(resp.Status)
	}
	return resp.Body, nil
}

// Archive is one platform's build of a release.
type Archive struct {
	Version string
	folder  Folder
	name    string
	sum     string
}

// Latest returns the newest archive for a platform. Of versions with no order, the last listed wins.
func (f Folder) Latest(ctx context.Context, p Platform) (*Archive, error) {
	var sums strings.Builder
	if err := f.fetch(ctx, SumsName, maxSums, &sums); err != nil {
		return nil, fmt.Errorf("%w; a release folder is what `make dist` writes", err)
	}
	before, after, _ := strings.Cut(ArchiveName("*", p), "*")
	var latest *Archive
	for line := range strings.FieldsFuncSeq(strings.TrimPrefix(sums.String(), "\ufeff"), func(r rune) bool { return r == '\n' || r == '\r' }) {
		fields := strings.Fields(line)
		if len(fields) != 2 {
			continue
		}
		name := path.Base(strings.TrimPrefix(fields[1], "*"))
		rest, ours := strings.CutPrefix(name, before)
		version, fits := strings.CutSuffix(rest, after)
		if ours && fits && (latest == nil || Compare(version, latest.Version) >= 0) {
			latest = &Archive{Version: version, folder: f, name: name, sum: fields[0]}
		}
	}
	if latest == nil {
		return nil, fmt.Errorf("%s in %s lists no %s; it must be UTF-8 text as sha256sum writes it", SumsName, f, ArchiveName("VERSION", p))
	}
	return latest, nil
}

// Open returns a copy of the archive that matches its checksum, and that no one else can change.
func (a *Archive) Open(ctx context.Context) (*os.File, error) {
	file, err := os.CreateTemp("", "squad-release-")
	if err != nil {
		return nil, err
	}
	hash := sha256.New()
	err = errors.Join(os.Remove(file.Name()), a.folder.fetch(ctx, a.name, maxArchive, io.MultiWriter(file, hash)))
	if err == nil && !strings.EqualFold(hex.EncodeToString(hash.Sum(nil)), a.sum) {
		err = fmt.Errorf("%s in %s does not match its checksum, so it was not used; copy the release folder again", a.name, a.folder)
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}
