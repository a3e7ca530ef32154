package sandbox_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/squadplane/squad/sandbox"
)

func sessionOnPipes(t *testing.T, b *sandbox.Box) {
	var stdout, stderr bytes.Buffer
	s, err := b.Start(t.Context(), sandbox.Process{Argv: []string{"sh", "-c", "cat; echo oops >&2; exit 4"}, Stdout: &stdout, Stderr: &stderr})
	must(t, err)
	input := bytes.Repeat([]byte("\x00\xff\r\n"), 2<<20)
	_, err = s.Write(input)
	must(t, errors.Join(err, s.CloseStdin()))
	if status, _, err := s.Wait(); err != nil || status != 4 || !bytes.Equal(stdout.Bytes(), input) || stderr.String() != "oops\n" {
		t.Errorf("status %d, %v, %d bytes, stderr %q", status, err, stdout.Len(), &stderr)
	}
	s, err = b.Start(t.Context(), sandbox.Process{Argv: []string{"nonesuch"}, Stderr: &stderr})
	must(t, err)
	if status, _, err := s.Wait(); err != nil || status != 127 || !strings.Contains(stderr.String(), "nonesuch: command not found") {
		t.Errorf("status %d, %v, stderr %q", status, err, &stderr)
	}
}

func sessionLine(t *testing.T, b *sandbox.Box) {
	for _, c := range []struct {
		line, dir, output string
		status            int
	}{
		{"cd /tmp; echo hi; false # comment", "/tmp", "hi\n", 1},
		{"cd /etc && exit 7", "/etc", "", 7},
		{"trap 'echo bye' EXIT; cd /usr", "/usr", "bye\n", 0},
		{"ls /proc/self/fd | sort -n | xargs; echo $0 $#", sandbox.Workspace, "0 1 2 3 97\nbash 0\n", 0},
		{"cd /; wc -c <<<" + strings.Repeat("x", 1<<20), "/", "1048577\n", 0},
		{"exec true", sandbox.Workspace, "", 0},
	} {
		var out bytes.Buffer
		s, err := b.Start(t.Context(), sandbox.Process{Line: c.line, Stdout: &out, Stderr: &out})
		must(t, err)
		if status, dir, err := s.Wait(); err != nil || status != c.status || dir != c.dir || out.String() != c.output {
			t.Errorf("%.80s: status %d in %s, %v, output %q", c.line, status, dir, err, &out)
		}
	}
}

func sessionOnTerminal(t *testing.T, b *sandbox.Box) {
	screen, w := io.Pipe()
	lines := bufio.NewReader(screen)
	expect := func(text string) {
		t.Helper()
		if line, err := lines.ReadString('\n'); line != text+"\r\n" {
			t.Fatalf("got %q, %v; want %q", line, err, text)
		}
	}
	s, err := b.Start(t.Context(), sandbox.Process{
		Line: "stty -echo; echo $TERM $(stty size); read; sh -c 'stty size; exec cat'", Terminal: &sandbox.Size{Rows: 24, Cols: 80}, Term: "vt100", Stdout: w,
	})
	must(t, err)
	expect("vt100 24 80")
	must(t, s.Resize(sandbox.Size{Rows: 50, Cols: 120}))
	_, err = io.WriteString(s, "\r")
	must(t, err)
	expect("50 120")
	defer w.Close()
	go func() { _, _ = io.Copy(io.Discard, lines) }()
	_, err = io.WriteString(s, "\x03")
	must(t, err)
	if status, _, err := s.Wait(); err != nil || status != 130 {
		t.Errorf("after ^C: status %d, %v", status, err)
	}
}

func sessionCancelled(t *testing.T, b *sandbox.Box) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s, err := b.Start(ctx, sandbox.Process{Line: "setsid sleep 77 & sleep 77"})
	must(t, err)
	written := make(chan struct{})
	go func() { _, _ = s.Write(make([]byte, 16<<20)); close(written) }()
	eventually(t, "both run", func() bool { return sh(t, b, "pgrep -cfx 'sleep 77' || true") == "2" })
	select {
	case <-written:
		t.Fatal("input that nobody reads was buffered")
	default:
	}
	cancel()
	if _, _, err := s.Wait(); !errors.Is(err, context.Canceled) {
		t.Errorf("Wait: %v", err)
	}
	<-written
	want(t, b, "pgrep -cfx 'sleep 77' || true", "0")
}
