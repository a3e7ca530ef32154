package runnable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/fleet/hosts"
	"github.com/squadplane/squad/plane/internal/fleet/runspec"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	// trusted is how long what a host said of its runnables is acted on, before it is asked again.
	trusted = 5 * time.Minute
	// firstLook is how long a turn waits to hear from a host for the first time.
	firstLook  = 5 * time.Second
	lookLimit  = time.Minute
	maxListing = 16 << 20
)

var catalogs = store.JSON[catalog]("runnable_catalogs")

// catalog is what a host was found to have. It never changes once it is made.
type catalog struct {
	// Of is the settings under which it was made.
	Of        string              `json:"of"`
	Runnables []*runspec.Runnable `json:"runnables,omitempty"`
	// Notes say what could not be read.
	Notes []string `json:"notes,omitempty"`
}

// shelf is one host's catalog, and the look that may replace it. It is under Runnables.mu.
type shelf struct {
	catalog *catalog
	seen    time.Time
	look    *look
}

type look struct {
	done chan struct{}
	err  error
}

func fingerprint(h *squadv1.HostSettings) string {
	return fmt.Sprintf("%q %q %q", h.GetSsh(), h.GetJump(), h.GetRunspecPaths())
}

// installed returns those of an agent's hosts that have runspec.
func (rs *Runnables) installed(agent string) []string {
	return slices.DeleteFunc(rs.Hosts.Given(agent), func(host string) bool { return len(rs.Hosts.Host(host).GetRunspecPaths()) == 0 })
}

func (rs *Runnables) shelfLocked(host string) *shelf {
	if rs.shelves[host] == nil {
		// One that cannot be read is fetched again.
		stored, _ := store.Read(rs.DB, func(tx *store.Tx) (*catalog, error) { return catalogs.Get(tx, store.Name(host)) })
		rs.shelves[host] = &shelf{catalog: stored}
	}
	return rs.shelves[host]
}

// known returns a host's catalog, or nil, and whether it is recent enough to act on.
func (rs *Runnables) known(host string) (_ *catalog, recent bool) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.knownLocked(host)
}

func (rs *Runnables) knownLocked(host string) (_ *catalog, recent bool) {
	s := rs.shelfLocked(host)
	if s.catalog == nil || s.catalog.Of != fingerprint(rs.Hosts.Host(host)) {
		return nil, false
	}
	return s.catalog, time.Since(s.seen) < trusted
}

// current returns a host's catalog, after asking it if need be or if told to.
func (rs *Runnables) current(ctx context.Context, host string, again bool) (*catalog, error) {
	c, recent := rs.known(host)
	// A look that was under way may have begun before a change, so it takes up to two.
	for tries := 0; again || !recent; tries++ {
		if tries == 2 {
			return nil, errors.New("its settings are being changed")
		}
		l, begun := rs.discover(host)
		select {
		case <-l.done:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		if l.err != nil {
			return nil, l.err
		}
		again = again && !begun && tries == 0
		c, recent = rs.known(host)
	}
	return c, nil
}

// discover begins a look at a host, unless one is under way.
func (rs *Runnables) discover(host string) (_ *look, begun bool) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	s := rs.shelfLocked(host)
	if s.look != nil {
		return s.look, false
	}
	l, before := &look{done: make(chan struct{})}, s.catalog
	s.look = l
	going := rs.goLocked(func() {
		defer close(l.done)
		found, err := rs.fetch(host)
		changed := err == nil && !reflect.DeepEqual(found, before)
		if changed {
			err = rs.DB.Update(func(tx *store.Tx) error { return catalogs.Put(tx, store.Name(host), found) })
		}
		rs.mu.Lock()
		defer rs.mu.Unlock()
		if s.look, l.err = nil, err; err != nil {
			return
		}
		if s.seen = time.Now(); changed {
			s.catalog, rs.offers = found, nil
		}
	})
	if !going {
		l.err = context.Cause(rs.life)
		close(l.done)
	}
	return l, true
}

// ready gives a turn the tools of hosts that are new, and has the others looked at meanwhile.
func (rs *Runnables) ready(ctx context.Context, t policy.Turn) {
	var looks []*look
	for _, host := range rs.installed(t.Agent) {
		c, recent := rs.known(host)
		if _, down := rs.Hosts.State(host); recent || down != nil {
			continue
		}
		if l, _ := rs.discover(host); c == nil {
			looks = append(looks, l)
		}
	}
	if len(looks) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, firstLook)
	defer cancel()
	for _, l := range looks {
		select {
		case <-l.done:
		case <-ctx.Done():
		}
	}
}

// forgetRemoved drops the catalogs of hosts that are gone.
func (rs *Runnables) forgetRemoved() {
	gone, err := store.Read(rs.DB, func(tx *store.Tx) ([]store.Key, error) {
		return slices.DeleteFunc(catalogs.Keys(tx, store.Range{}), func(key store.Key) bool { return rs.Hosts.Host(key.FirstName()) != nil }), nil
	})
	if len(gone) > 0 {
		err = rs.DB.Update(func(tx *store.Tx) error { return catalogs.DeleteKeys(tx, gone) })
	}
	if err != nil {
		slog.Warn("the runnables of a removed host stay in the store", "error", err)
	}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, key := range gone {
		delete(rs.shelves, key.FirstName())
	}
}

// word gives a path of the settings as one word of a command line.
func word(p string) string {
	if rest, home := strings.CutPrefix(p, "~/"); home {
		return `"$HOME"/` + hosts.Quote(rest)
	}
	return hosts.Quote(p)
}

// factsScript prints five lines about the install whose runspec is $1, and then variables: only
// the names of those that the install sets.
const factsScript = `bin=${1%/*}; printf '%s\n' "$bin" "$(uname -n)" "$(id -un)" "$(ls -ldL "$bin/.." | awk '{print $3}')"
if [ -x "$bin/python" ]; then echo python; else echo; fi
sed -n 's/^[[:space:]]*\(export \)\{0,1\}\([A-Za-z0-9_]*\)[[:space:]]*=.*/\2=/p' "$bin/../.runspec_env"; env`

// facts asks a host about the install of one runspec program.
func (rs *Runnables) facts(ctx context.Context, host, program string) (*runspec.Host, error) {
	out, err := rs.Hosts.Run(ctx, host, hosts.Command{Line: "set -- " + word(program) + "; " + factsScript, Timeout: lookLimit})
	lines := strings.Split(out.Stdout, "\n")
	if err != nil || len(lines) < 5 {
		return nil, cmp.Or(err, failure(out))
	}
	h := &runspec.Host{Bin: path.Clean(lines[0]), Name: lines[1], User: lines[2], Owner: lines[3], Python: lines[4] != "", Env: map[string]string{}}
	for _, line := range lines[5:] {
		name, value, _ := strings.Cut(line, "=")
		h.Env[name] = value
	}
	return h, nil
}

// failure words a command that ended badly.
func failure(out hosts.Output) error {
	return fmt.Errorf("exit status %d: %s", out.Status, text.Line(out.Stderr+" "+out.Stdout, 300))
}

// fetch asks a host what it has. An install that fails is a note; only not hearing is an error.
func (rs *Runnables) fetch(host string) (_ *catalog, unheard error) {
	settings := rs.Hosts.Host(host)
	c := &catalog{Of: fingerprint(settings)}
	read := func(line string, limit int) ([]byte, error) {
		out, err := rs.Hosts.Run(rs.life, host, hosts.Command{Line: line, Timeout: lookLimit, MaxOutput: limit})
		switch unheard = cmp.Or(unheard, err); {
		case out.Cut:
			return nil, fmt.Errorf("it is larger than %d MiB", limit>>20)
		case out.Status != 0:
			return nil, failure(out)
		}
		return []byte(out.Stdout), nil
	}
	ids := map[string]bool{}
	for _, program := range settings.GetRunspecPaths() {
		h, err := rs.facts(rs.life, host, program)
		if err != nil {
			return nil, errors.New(strings.TrimPrefix(err.Error(), "not run: "))
		}
		h.Read = func(file string) ([]byte, error) { return read(hosts.Quote("cat", "--", file), runspec.MaxFile) }
		var found []*runspec.Runnable
		var notes []string
		listing, err := read(word(program)+" local --format json", maxListing)
		if err == nil {
			found, notes, err = h.Discover(listing)
		}
		if unheard != nil {
			return nil, errors.New(unheard.Error()) // looking has no effect whose outcome could be unknown
		} else if err != nil {
			notes = []string{fmt.Sprintf("%s gave no runnables: %s", program, err)}
		}
		for _, r := range found {
			if ids[id(r)] {
				notes = append(notes, fmt.Sprintf("%s of %s is left out: another install with the same folder name has one", r.Name, program))
				continue
			}
			ids[id(r)], c.Runnables = true, append(c.Runnables, r)
		}
		for _, note := range notes {
			c.Notes = append(c.Notes, text.Line(note, 600))
		}
	}
	return c, nil
}
