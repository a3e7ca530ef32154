package backoff

import (
	"context"
	"math"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

func TestWaitsDoubleUpToTheLongest(t *testing.T) {
	p := Policy{First: time.Second, Longest: 5 * time.Second}
	var last time.Duration
	for i, want := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 5 * time.Second, 5 * time.Second} {
		if last = p.Next(last); last != want || p.After(i+1) != want {
			t.Errorf("failure %d: Next gave %s and After %s, want %s", i+1, last, p.After(i+1), want)
		}
	}
	if got := p.After(math.MaxInt); got != p.Longest {
		t.Errorf("endless failures gave %s", got)
	}
}

func TestJitterTakesOffAQuarterAtMost(t *testing.T) {
	seen := map[time.Duration]bool{}
	for range 1000 {
		seen[Jitter(8)] = true
	}
	if len(seen) != 3 || !seen[6] || !seen[7] || !seen[8] || Jitter(0) != 0 {
		t.Errorf("8ns became %v", seen)
	}
}

func TestSleepEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		began := time.Now()
		if short, long := Sleep(ctx, time.Second), Sleep(ctx, time.Hour); !short || long || time.Since(began) != time.Minute {
			t.Errorf("got %t and %t after %s", short, long, time.Since(began))
		}
	})
}

func TestRetryAfterInEachForm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		date := func(d time.Duration) string { return time.Now().Add(d).UTC().Format(http.TimeFormat) }
		for value, want := range map[string]time.Duration{
			"2": 2 * time.Second, "0.05": 50 * time.Millisecond, date(time.Minute): time.Minute,
			"1e30": 24 * time.Hour, date(48 * time.Hour): 24 * time.Hour,
			"": 0, "-1": 0, "NaN": 0, "soon": 0, date(-time.Minute): 0,
		} {
			if got := RetryAfter(http.Header{"Retry-After": {value}}); got != want {
				t.Errorf("%q gave %s, want %s", value, got, want)
			}
		}
		if got := RetryAfter(http.Header{"Retry-After": {"2"}, "Retry-After-Ms": {"1500"}}); got != 1500*time.Millisecond {
			t.Errorf("both headers gave %s", got)
		}
	})
}
