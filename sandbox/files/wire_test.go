package files

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"strings"
	"testing"
	"testing/iotest"
)

func TestCopyBothWays(t *testing.T) {
	big := strings.Repeat("0123456789", 50_000)
	f := newFixture(t, map[string]string{"src/big": big, "into/other": ""})
	f.symlink("alias", f.path("src"))
	var packed bytes.Buffer
	must(t, f.Download(t.Context(), "alias/", &packed))
	must(t, f.Upload(t.Context(), "into", bytes.NewReader(packed.Bytes())))
	must(t, f.Upload(t.Context(), "~/copy", bytes.NewReader(packed.Bytes())))
	same(t, f.get("into/alias/big") == big && f.get("../copy/big") == big, true)
	refused(t, f.Download(t.Context(), "none", io.Discard), fs.ErrNotExist, "none")

	half, broken := packed.Bytes()[:packed.Len()/2], errors.New("broken")
	refused(t, f.Upload(t.Context(), "cut", bytes.NewReader(half)), fs.ErrInvalid, "cut short")
	refused(t, f.Upload(t.Context(), "failed", io.MultiReader(bytes.NewReader(half), iotest.ErrReader(broken))), broken, "")
	f.serving.Wait()
	for _, dir := range []string{"cut", "failed"} {
		left, err := os.ReadDir(f.path(dir))
		must(t, err)
		same(t, len(left), 0)
	}
}

func TestWorkStopsWhenTheClientLeaves(t *testing.T) {
	f := newFixture(t, map[string]string{"huge": strings.Repeat("text ", sniffBytes)})
	must(t, os.Truncate(f.path("huge"), 1<<40))
	near, far := net.Pipe()
	f.serving.Go(func() { Serve(t.Context(), far, f.home) })
	header, err := request{Op: opPage, Path: "huge", Range: Range{From: Position{Line: 2}}}.encode()
	must(t, err)
	must(t, send(near, header, nil))
	near.Close()
	f.serving.Wait()
}

// guest is a client whose other end does as it likes.
func guest(answer func(w io.Writer)) *Client {
	return New(func(context.Context) (net.Conn, error) {
		near, far := net.Pipe()
		go func() {
			defer far.Close()
			answer(far)
		}()
		return near, nil
	})
}

func says(body []byte) *Client {
	return guest(func(w io.Writer) {
		_, _ = bodyWriter{w}.Write(body)
		_ = endBody(w, nil)
	})
}

func TestTheGuestIsNotTrusted(t *testing.T) {
	endless := guest(func(w io.Writer) {
		_, _ = io.Copy(bodyWriter{w}, rand.Reader)
	})
	for _, c := range []*Client{
		endless, says([]byte("nonsense")), says([]byte(`{"Entries":[{}` + strings.Repeat(",{}", maxCommas+1) + "]}")),
		guest(func(io.Writer) {}), guest(func(w io.Writer) { _, _ = w.Write(bytes.Repeat([]byte{0xff}, 99)) }),
	} {
		_, err := c.List(t.Context(), ".")
		refused(t, err, ErrLost, "")
		refused(t, c.WriteFile(t.Context(), "f", nil), ErrLost, "")
	}
	_, err := says([]byte(`[{"Path":"a","Data":"AAAAAAAA"}]`)).ReadGlob(t.Context(), []string{"*"}, 2)
	refused(t, err, ErrLost, "not asked for")

	var renamed, got bytes.Buffer
	w := tar.NewWriter(&renamed)
	must(t, errors.Join(w.WriteHeader(&tar.Header{Name: ".bashrc"}), w.Close()))
	refused(t, says(renamed.Bytes()).Download(t.Context(), "report.txt", &got), ErrLost, "other than report.txt")
	same(t, got.Len(), 0)

	ctx, cancel := context.WithCancel(t.Context())
	_, err = guest(func(io.Writer) { cancel(); <-t.Context().Done() }).List(ctx, ".")
	refused(t, err, context.Canceled, "")
}

func FuzzServe(f *testing.F) {
	for _, seed := range []string{
		``, `null`, `{"Op":"nope"}`, `{"Op":"page","Path":"f","Range":{"From":{"Line":-1,"Column":9999999999},"Lines":-1,"Bytes":-1}}`,
		`{"Op":"read","Path":"f","Limit":-1}`, `{"Op":"glob","Patterns":["","[","*/*"],"Limit":-5}`, `{"Op":"write","Path":"../../outside/secret"}`,
		`{"Op":"edit","Path":"f"}`, `{"Op":"remove","Path":"../.."}`, `{"Op":"upload"}`, `{"Op":"download","Path":"~"}`,
		`{"Op":"grep","Query":{"Pattern":"\\Q"}}`, `{"Op":"complete","Path":"\u0000","Word":"/"}`,
	} {
		f.Add([]byte(seed), []byte(`{"Old":"a","New":"b"}`))
	}
	f.Fuzz(func(t *testing.T, header, body []byte) {
		fx := newFixture(t, map[string]string{"f": "a\n"})
		conn, _ := fx.open(t.Context())
		defer conn.Close()
		go func() { _ = send(conn, header[:min(len(header), maxHeader)], bytes.NewReader(body)) }()
		if _, err := io.Copy(io.Discard, readBody(conn, nil)); errors.Is(err, ErrLost) {
			t.Errorf("no answer: %v", err)
		}
		same(t, fx.get("../../outside/secret"), "secret")
	})
}
