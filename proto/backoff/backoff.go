// Package backoff works out the waits of retry loops. It is here because the sandbox, the plane and
// the console all use it, and the sandbox may import neither of the others.
package backoff

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"
)

// Policy is a wait that starts at First, and doubles with each failure up to Longest.
type Policy struct{ First, Longest time.Duration }

// Next returns the wait that follows last, which is 0 if there has been none.
func (p Policy) Next(last time.Duration) time.Duration { return min(max(2*last, p.First), p.Longest) }

// After returns the wait after a number of failures in a row.
func (p Policy) After(failures int) (wait time.Duration) {
	for ; failures > 0 && wait < p.Longest; failures-- {
		wait = p.Next(wait)
	}
	return wait
}

// Jitter takes up to a quarter off a wait, so that those who failed together do not return together.
func Jitter(wait time.Duration) time.Duration { return wait - rand.N(wait/4+1) }

// Sleep reports whether the wait passed before ctx ended.
func Sleep(ctx context.Context, wait time.Duration) bool {
	select {
	case <-time.After(wait):
		return true
	case <-ctx.Done():
		return false
	}
}

// RetryAfter returns the wait that a response asks for, of a day at most, or 0. Retry-After-Ms is
// the finer form that model APIs send.
func RetryAfter(h http.Header) time.Duration {
	const longest = 24 * time.Hour
	number := func(name string, unit time.Duration) time.Duration {
		if n, err := strconv.ParseFloat(h.Get(name), 64); err == nil && n > 0 {
			return time.Duration(min(n*float64(unit), float64(longest)))
		}
		return 0
	}
	wait := cmp.Or(number("Retry-After-Ms", time.Millisecond), number("Retry-After", time.Second))
	if at, err := http.ParseTime(h.Get("Retry-After")); wait == 0 && err == nil {
		return min(max(time.Until(at), 0), longest)
	}
	return wait
}
