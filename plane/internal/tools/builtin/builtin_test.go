package builtin_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/squadplane/squad/plane/internal/core/sandboxes/boxtest"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/tools/builtin"
)

type args = map[string]any

type bench struct {
	*testing.T
	boxtest.Plane
}

func newCall() tool.Call {
	return tool.Call{ID: rand.Text(), Agent: boxtest.Agent, Vision: true, Stream: func([]byte) {}}
}

func (b bench) bind(name string, a args) *tool.Bound {
	b.Helper()
	encoded, _ := json.Marshal(a)
	for _, found := range builtin.New(b.Boxes, nil).Tools {
		if found.Name == name {
			bound, err := found.Bind(string(encoded))
			b.must(err)
			return bound
		}
	}
	b.Fatalf("no tool %s", name)
	return nil
}

func (b bench) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// expect makes a call, whose text or error must match want.
func (b bench) expect(name string, a args, want string) tool.Result {
	b.Helper()
	result, err := b.bind(name, a).Run(b.Context(), newCall())
	got := result.Text
	if err != nil {
		got = "error: " + err.Error()
	} else if result.Failed {
		got = "failed: " + got
	}
	if !regexp.MustCompile(`(?s)^` + want + `$`).MatchString(got) {
		b.Errorf("%s %.200v gave %.500q, want %q", name, a, got, want)
	}
	return result
}

func (b bench) sh(command, want string) { b.Helper(); b.expect("bash", args{"command": command}, want) }

func (b bench) put(path string, data []byte) {
	b.must(b.Boxes.Files(boxtest.Agent).WriteFile(b.Context(), path, data))
}

// interrupt runs a command until its first output, then ends its context with cause.
func (b bench) interrupt(bound *tool.Bound, call tool.Call, cause error) (tool.Result, error) {
	ctx, cancel := context.WithCancelCause(b.Context())
	defer cancel(nil)
	call.Stream = func([]byte) { cancel(cause) }
	return bound.Run(ctx, call)
}

func TestTools(t *testing.T) {
	p := boxtest.New(t, boxtest.Docker(t))
	for _, c := range []struct {
		name string
		test func(bench)
	}{{"bash", bash}, {"stop", stop}, {"resume", resume}, {"files", fileTools}, {"pages", pages}, {"images", images}, {"lost", lost}} {
		t.Run(c.name, func(t *testing.T) { c.test(bench{t, p}) })
	}
}

func bash(b bench) {
	b.sh("pwd; echo err >&2", "/home/agent/workspace\nerr\n")
	b.sh("true", `\(no output\)`)
	b.sh("printf oops; exit 3", "failed: oops\nexit 3")
	b.sh("kill -9 $$", "(?s)failed: .*memory limit.*\nexit 137")
	b.sh("sleep 600 & echo ok", "ok\n")
	b.sh("a\x00", "error: a command cannot hold a NUL.*")
	b.expect("bash", args{"command": "echo begun; sleep 600", "timeout_seconds": 1}, "failed: begun\n.Killed at the time limit of 1 s.*\nexit \\d+")
}

func stop(b bench) {
	result, err := b.interrupt(b.bind("bash", args{"command": "sleep 600 & echo $! > pid; echo begun; wait"}), newCall(), errors.New("stopped"))
	if err != nil || !result.Failed || !strings.HasPrefix(result.Text, "begun\nexit ") {
		b.Errorf("got %+v, %v", result, err)
	}
	b.sh("kill -0 $(cat pid)", "failed: .*No such process.*")
}

func resume(b bench) {
	call, bound := newCall(), b.bind("bash", args{"command": "mkfifo go; echo ran >> runs; echo begun; cat go runs"})
	if _, err := b.interrupt(bound, call, tool.ErrSuspended); !errors.Is(err, tool.ErrSuspended) {
		b.Fatal(err)
	}
	b.sh("echo on > go", ".*")
	if result, err := bound.Resume(b.Context(), call); err != nil || result.Text != "begun\non\nran\n" {
		b.Errorf("got %+v, %v", result, err)
	}
	if _, err := bound.Resume(b.Context(), newCall()); !errors.Is(err, tool.ErrOutcomeUnknown) {
		b.Errorf("a call that never ran: %v", err)
	}
}

func lost(b bench) {
	call := newCall()
	call.Stream = func([]byte) { b.must(b.Boxes.Box(boxtest.Agent).Remove(b.Context(), false)) }
	if _, err := b.bind("bash", args{"command": "echo begun; sleep 600"}).Run(b.Context(), call); !errors.Is(err, tool.ErrOutcomeUnknown) {
		b.Error(err)
	}
}

func fileTools(b bench) {
	made := b.expect("write", args{"path": "p/a.txt", "content": "one\ntwo\n"}, `Created p/a.txt \(8 bytes\).`)
	edited := b.expect("edit", args{"path": "~/workspace/p/a.txt", "old_text": "two", "new_text": "2"}, "Edited .* at line 2.")
	if !strings.HasSuffix(made.Diff, "+one\n+two\n") || !strings.HasSuffix(edited.Diff, " one\n-two\n+2\n") {
		b.Errorf("diffs %q and %q", made.Diff, edited.Diff)
	}
	if big := b.expect("write", args{"path": "big", "content": strings.Repeat("é\n", 100_000)}, "Created.*"); len(big.Diff) > 64<<10 {
		b.Errorf("a diff of %d bytes", len(big.Diff))
	}
	b.sh(`cd p; mkdir d; ln -s /etc/passwd out; ln -s $PWD/a.txt in; mkfifo pipe; printf '\0\1' > $'b\nc'; : > ../empty; : > ../shut; chmod 0 ../shut`, ".no output.")
	b.expect("ls", args{"path": "p"}, `a.txt\t6\n"b\\nc"\t2\nd/\nin -> /home/agent/workspace/p/a.txt\nout -> /etc/passwd\npipe\t.special file.\n`)
	b.expect("ls", args{"path": "p/d"}, ".empty folder.")
	b.expect("grep", args{"pattern": "ONE|root", "path": "p", "ignore_case": true}, "p/a.txt:1:one\n")
	b.expect("grep", args{"pattern": "é"}, "big:1:é\n.*The first 200 results.*")
	b.expect("grep", args{"pattern": "absent"}, "No match in .*Could not read 1 path.*")
	for path, want := range map[string]string{
		"p/in": "one\n2\n", "p/out": "error: .*outside the home.*", "p/pipe": "error: .*not a regular file.*", "p/b\nc": ".*is a binary file.*",
		"none": "error: none: no such file or directory", "empty": ".empty file.", "shut": "error: shut: permission denied",
	} {
		b.expect("read", args{"path": path}, want)
	}
	b.expect("read", args{"path": "p/in", "limit": 1}, "one\n.Lines 1-1 of 2. Go on with offset=2..")
	b.expect("read", args{"path": "p/in", "offset": 3}, "error: p/in has 2 lines, so offset 3 is past its end")
}

// pages follows each page's note, as a model would.
func pages(b bench) {
	content := strings.Repeat("short\n", 9000) + strings.Repeat("世", 30_000) + "\n" + strings.Repeat("a\xff", 20_000) + "\nend"
	b.put("paged", []byte(content))
	note := regexp.MustCompile(`(?:\[Lines .*|\n\[Line .*)offset=(\d+)(?:, column=(\d+))?\.\]$`)
	got := ""
	for a := (args{"path": "paged"}); ; {
		page := b.expect("read", a, ".*").Text
		if len(page) >= 30_000 || page == "" {
			b.Fatalf("a page of %d bytes", len(page))
		}
		next := note.FindStringSubmatch(page)
		if got += note.ReplaceAllString(page, ""); next == nil {
			break
		}
		a["offset"], _ = strconv.Atoi(next[1])
		a["column"], _ = strconv.Atoi(next[2])
	}
	if got != strings.ToValidUTF8(content, "\uFFFD") {
		b.Errorf("the pages make %d bytes, which are not the file", len(got))
	}
}

func images(b bench) {
	picture := image.NewGray(image.Rect(0, 0, 40, 30))
	var asPNG, asJPEG, asGIF, large, wide bytes.Buffer
	b.must(errors.Join(png.Encode(&asPNG, picture), jpeg.Encode(&asJPEG, picture, nil), gif.Encode(&asGIF, picture, nil),
		png.Encode(&large, image.NewGray(image.Rect(0, 0, 3000, 30))), png.Encode(&wide, image.NewGray(image.Rect(0, 0, 8001, 1)))))
	// One lossless pixel: a header, no transforms, and five codes of one symbol each.
	webp := "RIFF\x14\x00\x00\x00WEBPVP8L\x08\x00\x00\x00\x2f\x00\x00\x00\x00\x88\x88\x08"
	for i, c := range []struct{ data, want, sent string }{
		{asPNG.String(), ".*40x30", "image/png"}, {asJPEG.String(), ".*40x30", "image/jpeg"}, {asGIF.String(), ".*40x30", "image/png"}, {webp, ".*1x1", "image/webp"},
		{large.String(), ".*3000x30, scaled down.*", "image/png"},
		{asPNG.String()[:asPNG.Len()-20], "error: .*damaged.*", ""}, {wide.String(), "error: .*8001x1.*", ""},
		{asPNG.String() + strings.Repeat("x", 3<<20), "error: .*over the limit.*", ""}, {"GIF89a is a format", "GIF89a is a format", ""},
	} {
		path, sent := fmt.Sprint("image", i), ""
		b.put(path, []byte(c.data))
		for _, shown := range b.expect("read", args{"path": path}, c.want).Images {
			sent += shown.GetMediaType()
			if config, _, err := image.DecodeConfig(bytes.NewReader(shown.GetData())); err != nil || config.Width > 2000 {
				b.Errorf("%s was sent %d wide: %v", path, config.Width, err)
			}
		}
		if sent != c.sent {
			b.Errorf("%s was sent as %q", path, sent)
		}
	}
	result, err := b.bind("read", args{"path": "image0"}).Resume(b.Context(), tool.Call{Agent: boxtest.Agent})
	if err != nil || result.Images != nil || !strings.Contains(result.Text, "cannot see images") {
		b.Errorf("without vision: %+v, %v", result, err)
	}
}
