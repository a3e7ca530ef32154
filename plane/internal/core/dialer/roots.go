package dialer

import (
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/text"
)

const maxBundle = 8 << 20

// loadRoots returns the system's authorities and those in a PEM file, or nil if there is no file.
func loadRoots(path string) (*x509.CertPool, error) {
	if path = strings.TrimSpace(path); path == "" {
		return nil, nil
	}
	if !filepath.IsAbs(path) {
		return nil, fmt.Errorf("web.ca_bundle: %q is not an absolute path; give the file's whole path on the plane's machine", path)
	}
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxBundle) {
		return nil, fmt.Errorf("web.ca_bundle: %s is not a file of at most 8 MiB; name a PEM file", path)
	}
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("web.ca_bundle: %w; name a PEM file on the plane's machine", err)
	}
	saved, err := text.Decode(file)
	if err != nil {
		return nil, fmt.Errorf("web.ca_bundle: %s: %w", path, err)
	}
	var pem []byte
	for line := range strings.FieldsFuncSeq(saved, func(r rune) bool { return r == '\n' || r == '\r' }) {
		pem = append(append(pem, strings.TrimSpace(line)...), '\n')
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, fmt.Errorf("reading the system's certificate authorities: %w", err)
	}
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("web.ca_bundle: %s holds no certificate in PEM form; convert one with `openssl x509 -inform der`", path)
	}
	return roots, nil
}
