package release

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestVersionsHaveAnOrder(t *testing.T) {
	ordered := strings.Fields("v0.9.0 v0.10.0-rc1 v0.10.0-rc1-2-gabc1234 0.10.0 v0.10.0-9-gfff0000 v0.10.0-10-g0001111-dirty v1.0.0")
	for i, older := range ordered {
		for _, newer := range ordered[i+1:] {
			if !strings.Contains(Skew(older, newer), "update this computer") || !strings.Contains(Skew(newer, older), "update the plane") {
				t.Errorf("%s and %s: %s", older, newer, Skew(older, newer))
			}
		}
	}
	for _, loose := range []string{"1234567", "abc1234-dirty", "(devel)"} {
		if Compare(loose, "v1.0.0") != 0 || !strings.Contains(Skew(loose, "v1.0.0"), "both") || Skew(loose, loose) != "" {
			t.Errorf("%s was given a place", loose)
		}
	}
}

func TestLatestReadsChecksumsAsPeopleSaveThem(t *testing.T) {
	dir, mac := t.TempDir(), Platform{"darwin", "arm64"}
	name := ArchiveName("v1.10.0", mac)
	sums := fmt.Sprintf("\ufeff%X *./%s \r\n\r\n00  %s\r\n00  %s", sha256.Sum256([]byte("archive")), name, ArchiveName("v1.9.0", mac), ArchiveName("v2.0.0", Platform{"linux", "arm64"}))
	for name, content := range map[string]string{SumsName: sums, name: "archive"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	latest, err := Folder(dir).Latest(t.Context(), mac)
	if err != nil || latest.Version != "v1.10.0" {
		t.Fatalf("%+v, %v", latest, err)
	}
	file, err := latest.Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	file.Close()
	if _, err := Folder(dir).Latest(t.Context(), Platform{"darwin", "amd64"}); err == nil || !strings.Contains(err.Error(), "darwin_amd64") {
		t.Errorf("a missing platform: %v", err)
	}
}

func TestAFolderMustBeSafeToFetch(t *testing.T) {
	for address, safe := range map[string]bool{"https://a.example": true, "http://[::1]:80": true, "http://a.example": false, "ftp://localhost": false} {
		if u, _ := url.Parse(address); (secure(u) == nil) != safe {
			t.Errorf("%s: %v", address, secure(u))
		}
	}
	var server *httptest.Server
	server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/moved/" + SumsName:
			http.Redirect(w, r, strings.Replace(server.URL, "http", "ftp", 1), http.StatusFound)
		case "/huge/" + SumsName:
			_, _ = w.Write(make([]byte, maxSums+1))
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	for path, want := range map[string]string{"/moved": "tampered", "/huge/": "over 1 MiB", "/none": "404"} {
		folder, err := ParseFolder(strings.Replace(server.URL, "//", "//me:hunter2@", 1) + path + "?token=hunter2")
		if err == nil {
			_, err = folder.Latest(t.Context(), Here())
		}
		if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestUnpackTakesOnlyPrograms(t *testing.T) {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	for _, h := range []tar.Header{
		{Name: "r/share/completions/squad", Mode: 0o644}, {Name: "r/bin/squad", Mode: 0o755}, {Name: "../squadd", Mode: 0o755},
		{Name: "r/bin/other", Mode: 0o755}, {Name: "r/bin/squad-guest-linux-amd64", Mode: 0o755, Typeflag: tar.TypeSymlink, Linkname: "squad"},
	} {
		if err := files.WriteHeader(&h); err != nil {
			t.Fatal(err)
		}
	}
	files.Close()
	zipped.Close()
	dir := t.TempDir()
	err := Unpack(bytes.NewReader(archive.Bytes()), dir)
	if got, _ := os.ReadDir(dir); err != nil || fmt.Sprint(got) != "[- squad - squadd]" {
		t.Errorf("%v, %v", got, err)
	}
	if err := Unpack(bytes.NewReader(archive.Bytes()[:archive.Len()-1]), t.TempDir()); err == nil {
		t.Error("an archive that was cut short passed")
	}
}
