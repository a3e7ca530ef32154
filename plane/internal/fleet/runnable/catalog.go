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
	// cacheLife is how long a host's catalog is used before the host is asked again.
	cacheLife = 5 * time.Minute
	// firstWait is how long a turn waits for a host's first catalog.
	firstWait  = 5 * time.Second
	askTimeout = time.Minute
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

// cached is one host's catalog, and the discovery that may replace it. runnables.mu guards it.
type cached struct {
	catalog   *catalog
	seen      time.Time
	discovery *discovery
}

type discovery struct {
	done chan struct{}
	err  error
}

func fingerprint(h *squadv1.HostSettings) string {
	return fmt.Sprintf("%q %q %q", h.GetSsh(), h.GetJump(), h.GetRunspecPaths())
}

// installed returns those of an agent's hosts that have runspec.
func (rs *runnables) installed(agent string) []string {
	return slices.DeleteFunc(rs.Hosts.Given(agent), func(host string) bool { return len(rs.Hosts.Host(host).GetRunspecPaths()) == 0 })
}

func (rs *runnables) cachedLocked(host string) *cached {
	if rs.cache[host] == nil {
		// One that cannot be read is fetched again.
		stored, _ := rs.DB.Read(func(tx *store.Tx) (*catalog, error) { return catalogs.Get(tx, store.Name(host)) })
		rs.cache[host] = &cached{catalog: stored}
	}
	return rs.cache[host]
}

// known returns a host's catalog, or nil, and whether it is recent enough to act on.
func (rs *runnables) known(host string) (_ *catalog, recent bool) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.knownLocked(host)
}

func (rs *runnables) knownLocked(host string) (_ *catalog, recent bool) {
	s := rs.cachedLocked(host)
	if s.catalog == nil || s.catalog.Of != fingerprint(rs.Hosts.Host(host)) {
		return nil, false
	}
	return s.catalog, time.Since(s.seen) < cacheLife
}

// current returns a host's catalog, after asking it if need be or if told to.
func (rs *runnables) current(ctx context.Context, host string, again bool) (*catalog, error) {
	c, recent := rs.known(host)
	// A discovery that was already under way may have begun before a change, so this can take two.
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

// discover starts asking a host for its catalog, unless that is under way.
func (rs *runnables) discover(host string) (_ *discovery, begun bool) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	s := rs.cachedLocked(host)
	if s.discovery != nil {
		return s.discovery, false
	}
	l, before := &discovery{done: make(chan struct{})}, s.catalog
	s.discovery = l
	going := rs.tasks.Go(func() {
		defer close(l.done)
		found, err := rs.fetch(host)
		changed := err == nil && !reflect.DeepEqual(found, before)
		if changed {
			err = rs.DB.Update(func(tx *store.Tx) error { return catalogs.Put(tx, store.Name(host), found) })
		}
		rs.mu.Lock()
		defer rs.mu.Unlock()
		if s.discovery, l.err = nil, err; err != nil {
			return
		}
		if s.seen = time.Now(); changed {
			s.catalog, rs.offers = found, nil
		}
	})
	if !going {
		l.err = context.Cause(rs.tasks.Ctx)
		close(l.done)
	}
	return l, true
}

// ready waits for the catalogs of a turn's new hosts, and refreshes the others in the background.
func (rs *runnables) ready(ctx context.Context, t policy.Turn) {
	var pending []*discovery
	for _, host := range rs.installed(t.Agent) {
		c, recent := rs.known(host)
		if _, down := rs.Hosts.State(host); recent || down != nil {
			continue
		}
		if l, _ := rs.discover(host); c == nil {
			pending = append(pending, l)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, firstWait)
	defer cancel()
	for _, l := range pending {
		select {
		case <-l.done:
		case <-ctx.Done():
		}
	}
}

// forgetRemoved drops the catalogs of hosts that are gone.
func (rs *runnables) forgetRemoved() {
	gone, err := rs.DB.Read(func(tx *store.Tx) ([]store.Key, error) {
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
		delete(rs.cache, key.FirstName())
	}
}

// word quotes a path from the settings as one word of a command line.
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
func (rs *runnables) facts(ctx context.Context, host, program string) (*runspec.Host, error) {
	out, err := rs.Hosts.Run(ctx, host, hosts.Command{Line: "set -- " + word(program) + "; " + factsScript, Timeout: askTimeout})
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

// failure is the error for a command that ended badly.
func failure(out hosts.Output) error {
	return fmt.Errorf("exit status %d: %s", out.Status, text.Line(out.Stderr+" "+out.Stdout, 300))
}

// fetch asks a host what it has. An install that fails becomes a note; only a host that does not
// answer is an error.
func (rs *runnables) fetch(host string) (_ *catalog, unheard error) {
	settings := rs.Hosts.Host(host)
	c := &catalog{Of: fingerprint(settings)}
	read := func(line string, limit int) ([]byte, error) {
		out, err := rs.Hosts.Run(rs.tasks.Ctx, host, hosts.Command{Line: line, Timeout: askTimeout, MaxOutput: limit})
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
		h, err := rs.facts(rs.tasks.Ctx, host, program)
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
