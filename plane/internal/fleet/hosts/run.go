package hosts

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/tool"
)

const (
	// MaxLine bounds a command. Linux takes no single argument over 128 KiB.
	MaxLine = 1 << 20
	// DefaultOutput is how much of each stream is kept, unless a command says otherwise.
	DefaultOutput = 4 << 20
	// killPatience bounds ending a command on a host that may have hung.
	killPatience = 5 * time.Second
)

// bootstrap is all that the account's login shell ever parses, and reads the same in sh, fish and
// csh. The command follows as one line of standard input, in which $N stands for a line end.
const bootstrap = `exec /bin/sh -c 'N=${IFS#??}; IFS= read -r c && eval "$c"'`

// ErrTimeout is in the error of a command that ran out of time.
var ErrTimeout = errors.New("timed out")

// Command is something to run on a host.
type Command struct {
	// Line is for the host's /bin/sh, whatever the login shell is. Build it with Quote.
	Line  string
	Stdin []byte
	// Timeout includes connecting. Default: fleet.timeout.
	Timeout time.Duration
	// MaxOutput bounds what is kept of each stream: its start and its end. Default DefaultOutput.
	MaxOutput int
	// Stream, if set, gets the output as it comes, one call at a time. It must not block.
	Stream func(chunk []byte)
	// KillAs, for a command that changes user, is the words that do so, such as sudo -n -u app.
	// A stop then also signals through them.
	KillAs []string
}

// Output is what a command printed, less anything from the account's login files.
type Output struct {
	Stdout, Stderr string
	// Status is the exit status, 128 + N after signal N, or -1 if it did not end by itself.
	Status int
	// Cut says that the middle of a stream is left out, as a line there says.
	Cut bool
}

// Quote makes words into a POSIX command line that gives each back byte for byte.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}

// Run runs a command on a host. It does not check who may: Resolve the name first. A status other
// than 0 is no error. When ctx ends or time runs out, Run ends the command and its children, and
// returns what they had printed with the error. If the command began and its end was not seen, the
// error is also tool.ErrOutcomeUnknown.
func (hs *Hosts) Run(ctx context.Context, host string, c Command) (Output, error) {
	none := Output{Status: -1}
	switch {
	case strings.Contains(c.Line, "\x00"):
		return none, fault.Invalid.New("a command cannot hold a NUL byte")
	case len(c.Line) > MaxLine:
		return none, fault.Invalid.New("the command has %d bytes, and the limit is %d", len(c.Line), MaxLine)
	}
	conn, err := hs.connection(host)
	if err != nil {
		return none, err
	}
	limit := min(cmp.Or(c.Timeout, hs.Timeout()), MaxTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("%w after %s", ErrTimeout, limit))
	defer cancel()
	s, err := hs.open(ctx, conn, conn.sessions)
	if err != nil {
		return none, fmt.Errorf("not run: %w", err)
	}
	defer s.release()

	p := begin(s, c)
	select {
	case <-p.ended:
	case <-ctx.Done():
		if !hs.kill(conn, p, c.KillAs) {
			return p.output(), unknownOutcome{fmt.Errorf("%w; the command could not be ended, and may still be running", context.Cause(ctx))}
		}
		out := p.output()
		out.Status = -1
		return out, context.Cause(ctx)
	}
	out := p.output()
	switch {
	case out.Status < 0:
		return out, unknownOutcome{errors.New("the connection was lost, and the command may still be running")}
	case p.stdout.shell == 0:
		return none, fmt.Errorf("not run: the account cannot run /bin/sh (status %d): %s", out.Status, text.Line(string(p.stdout.pending)+string(p.stderr.pending), 300))
	}
	return out, nil
}

type unknownOutcome struct{ error }

func (u unknownOutcome) Unwrap() []error { return []error{u.error, tool.ErrOutcomeUnknown} }

// process is a command under way.
type process struct {
	stdout, stderr *capture
	// ended is closed once the shell has exited and its output is in, or the channel has closed.
	ended chan struct{}

	mu     sync.Mutex
	status int
}

// begin starts a command between two marks on each stream. The first carries the shell's process
// id. The second ends the output even if a child in the background keeps the stream open.
func begin(s *session, c Command) *process {
	mark := "\x1e" + rand.Text()
	p := &process{ended: make(chan struct{}), status: -1}
	p.stdout, p.stderr = newCapture(mark, c, &p.mu), newCapture(mark, c, &p.mu)
	marks := func(word string) string { return fmt.Sprintf("echo %[1]s%[2]s; echo %[1]s%[2]s >&2", mark, word) }
	line := fmt.Sprintf("%s; (eval %s); s=$?; %s; exit $s\n", marks("$$"), strings.ReplaceAll(Quote(c.Line), "\n", `'"$N"'`), marks(""))
	go func() {
		// A failure here shows as the channel closing, or is a command that did not want its input.
		if s.start("exec", bootstrap) == nil {
			_, _ = s.Write(append([]byte(line), c.Stdin...))
			_ = s.CloseWrite()
		}
	}()
	go p.stdout.read(s)
	go p.stderr.read(s.Stderr())
	go func() {
		for request := range s.requests {
			var exit struct{ Status uint32 }
			if request.Type == "exit-signal" {
				exit.Status = 128 + 9 // only a kill gets past the shell unreported
			} else if request.Type != "exit-status" || ssh.Unmarshal(request.Payload, &exit) != nil {
				_ = request.Reply(false, nil)
				continue
			}
			p.mu.Lock()
			p.status = int(exit.Status)
			p.mu.Unlock()
			break
		}
		go ssh.DiscardRequests(s.requests)
		<-p.stdout.done
		<-p.stderr.done
		close(p.ended)
	}()
	return p
}

// output ends the streaming, and returns what there is.
func (p *process) output() Output {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stdout.stream, p.stderr.stream = nil, nil
	return Output{Stdout: p.stdout.text(), Stderr: p.stderr.text(), Status: p.status, Cut: p.stdout.dropped+p.stderr.dropped > 0}
}

// killScript ends process group $1, which sshd made for the command, and its descendants in other
// groups: politely, then after two seconds by force. The other arguments are KillAs. It fails if
// any is left. SSH's own signal request is no use, since sshd refuses it in root's sessions.
const killScript = `g=$1; shift; all=
live() { ps -A -o pid= -o ppid= -o pgid= -o stat= | awk -v g="$g" -v all="$all" '
	BEGIN { n = split(all, a); for (i = 1; i <= n; i++) t[a[i]] }
	$4 !~ /^Z/ { up[$1] = $2; if ($3 == g) t[$1] }
	END { do { more = 0; for (p in up) if (!(p in t) && up[p] in t) { t[p]; more = 1 } } while (more)
		for (p in up) if (p in t) printf "%s ", p }'; }
for signal in TERM KILL; do
	all=$(live)
	kill -s $signal -- -$g $all
	[ $# = 0 ] || "$@" kill -s $signal $all
	for pause in 0.01 0.04 0.15 0.3 0.5 1; do
		all=$(live); [ -n "$all" ] || break
		sleep $pause
	done
	[ -n "$all" ] || { kill -s KILL -- -$g; exit 0; }
done; exit 1`

// kill ends a command from a second session, and reports whether it is known to be dead.
func (hs *Hosts) kill(conn *connection, p *process, as []string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), killPatience)
	defer cancel()
	select {
	case <-p.stdout.begun:
	case <-p.ended:
		return p.output().Status >= 0
	case <-ctx.Done():
		return false
	}
	s, err := hs.open(ctx, conn, conn.kills)
	if err != nil {
		return false
	}
	defer s.release()
	killer := begin(s, Command{Line: "set -- " + Quote(append([]string{strconv.Itoa(p.stdout.shell)}, as...)...) + "\n" + killScript})
	select {
	case <-killer.ended:
		return killer.output().Status == 0
	case <-ctx.Done():
		return false
	}
}
