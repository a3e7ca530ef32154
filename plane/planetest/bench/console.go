package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/squadplane/squad/plane"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/planetest/fakemodel"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

var consoleRows = []row{{10, largeConsole}, {11, streamingConsole}}

// frameEnd closes each frame that tcell writes: the end of a synchronised update.
const frameEnd = "\x1b[?2026l"

// console is the real console on a terminal of 160 by 50.
type console struct {
	cmd    *exec.Cmd
	pty    *os.File
	unread []byte
}

func (b *bench) console() *console {
	cmd := b.Command(ctx, "squad")
	cmd.Env = append(slices.Clip(cmd.Env), "TERM=xterm-256color", "LC_ALL=C.UTF-8")
	return &console{cmd: cmd, pty: must(pty.StartWithSize(cmd, &pty.Winsize{Cols: 160, Rows: 50}))}
}

// frame reads to the end of the next frame that holds text.
func (c *console) frame(text string) {
	defer time.AfterFunc(time.Minute, func() { _ = c.cmd.Process.Kill() }).Stop()
	for chunk := make([]byte, 64<<10); ; {
		if _, rest, found := bytes.Cut(c.unread, []byte(text)); found {
			if _, rest, found = bytes.Cut(rest, []byte(frameEnd)); found {
				c.unread = rest
				return
			}
		}
		c.unread = append(c.unread, chunk[:must(c.pty.Read(chunk))]...)
	}
}

// press sends keys, and waits for the frame that holds text.
func (c *console) press(keys, text string) {
	must(c.pty.WriteString(keys))
	c.frame(text)
}

// discard drops what has been drawn so far.
func (c *console) discard() {
	ready := []unix.PollFd{{Fd: int32(c.pty.Fd()), Events: unix.POLLIN}}
	for chunk := make([]byte, 64<<10); ; must(c.pty.Read(chunk)) {
		if n, _ := unix.Poll(ready, 0); n <= 0 {
			c.unread = nil
			return
		}
	}
}

func (c *console) close() { _, _, _ = c.cmd.Process.Kill(), c.pty.Close(), c.cmd.Wait() }

// fillLog writes a long conversation straight into the stopped plane's store.
func (b *bench) fillLog(name string, entries int) {
	check(b.Stop(syscall.SIGTERM))
	db := must(store.Open(b.State))
	p := must(plane.Open(db, b.State, nil))
	const answer = "The **queue** is drained, and `retry.go` now backs off:\n\n```go\nfunc wait(n int) time.Duration { return base << n }\n```\n\n| job | state |\n|---|---|\n| build | green |\n\n"
	origin := &squadv1.Origin{Channel: squadv1.SocketChannel, Trust: squadv1.Trust_TRUST_OPERATOR}
	var batch []*squadv1.Entry
	for i := range entries / 4 {
		batch = append(batch,
			&squadv1.Entry{Body: &squadv1.Entry_Message{Message: &squadv1.Message{Origin: origin, Text: fmt.Sprint("What has changed in queue ", i, "?")}}},
			&squadv1.Entry{Body: &squadv1.Entry_Call{Call: &squadv1.Call{Tool: "bash", Summary: "go test ./..."}}},
			&squadv1.Entry{Body: &squadv1.Entry_Result{Result: &squadv1.Result{Tool: "bash", Outcome: squadv1.CallOutcome_CALL_OUTCOME_OK, Text: strings.Repeat("ok  queue  0.2s\n", 40)}}},
			&squadv1.Entry{Body: &squadv1.Entry_Reply{Reply: &squadv1.Reply{Text: fmt.Sprint(answer, "That was number", i+1)}}})
	}
	for part := range slices.Chunk(batch, 5000) {
		check(db.Update(func(tx *store.Tx) error { return p.Log.Append(tx, name, part...) }))
	}
	check(db.Close())
	check(b.Start())
}

func largeConsole(b *bench) []figure {
	for i := range 999 {
		b.create(fmt.Sprint("idle-", i))
	}
	b.create("first")
	b.fillLog("first", 100_000)
	const newest = "number25000"

	var f floor
	var starts, keys samples
	for range 9 {
		b.sample(&f, 10)
		var c *console
		starts.time(func() {
			c = b.console()
			c.frame(newest)
		})
		c.close()
	}

	c := b.console()
	defer c.close()
	c.frame(newest)
	// Typing, scrolling into history that is not loaded yet, and walking the column, in equal parts.
	for _, pair := range [][2]string{{"x", "\x7f"}, {"\x15", "\x15"}, {"\x1b[B", "\x1b[A"}} {
		b.sample(&f, 10)
		for i := range 200 {
			// A frame that the last key caused later must not pass for this key's.
			time.Sleep(20 * time.Millisecond)
			c.discard()
			keys.time(func() { c.press(pair[i%2], "") })
		}
	}
	slices.Sort(keys)

	time.Sleep(settle)
	before := cpu(c.cmd.Process.Pid)
	time.Sleep(watch)
	used := cpu(c.cmd.Process.Pid) - before
	return []figure{
		f.within("console, 100,000 entries and 1,000 agents: start to the frame with the newest", starts, 40, 0),
		f.within("key to frame, 99th percentile", keys[len(keys)*99/100:][:1], 5, 0),
		{"its CPU at rest over " + watch.String(), ms(used), "none (under 0.1%)", used < watch/1000},
	}
}

func streamingConsole(b *bench) []figure {
	const words = "The queue is drained and **nothing** is blocked. "
	var mu sync.Mutex
	var next fakemodel.Response
	b.model.SetScript(func(r fakemodel.Request) fakemodel.Response {
		mu.Lock()
		defer mu.Unlock()
		if bytes.Contains(r.Body, []byte("keep talking")) {
			return fakemodel.Response{Text: strings.Repeat(words, 1000), Chunk: 4, Delay: 20 * time.Millisecond}
		}
		return next
	})
	send := func(name, text string) {
		must(squadv1.NewTurnServiceClient(b.Conn).SendMessage(ctx, &squadv1.SendMessageRequest{Agent: name, Text: text}))
	}
	for i := range 19 {
		name := fmt.Sprint("talker-", i)
		b.create(name)
		b.warm(name)
		send(name, "keep talking")
	}
	b.warm(scout)
	c := b.console()
	defer c.close()
	c.frame(scout)

	var f floor
	var deltas samples
	for i := range 31 {
		b.sample(&f, 3)
		// A letter that the screen has never held is sure to be sent, whatever was there before.
		letter, hold, pause := string(rune('а'+i)), make(chan struct{}), make(chan struct{})
		mu.Lock()
		next = fakemodel.Response{Text: letter + " " + words, Hold: hold, Pause: pause}
		mu.Unlock()
		send(scout, "hello")
		time.Sleep(time.Duration(50+i) * time.Millisecond)
		deltas.time(func() {
			close(hold)
			c.frame(letter)
		})
		close(pause)
		await("the turn's end", func() bool { return b.agent(scout).GetActivity() == squadv1.Activity_ACTIVITY_IDLE })
	}
	return []figure{f.within("a model's delta to its frame, 20 agents streaming", deltas, 5, 0)}
}
