package sandbox_test

import (
	"os/exec"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/squadplane/squad/sandbox"
	"github.com/squadplane/squad/sandbox/sandboxtest"
)

// samples collects durations, for a median.
type samples []time.Duration

func (s *samples) time(f func()) {
	start := time.Now()
	f()
	*s = append(*s, time.Since(start))
}

func (s samples) ms() float64 { return slices.Sorted(slices.Values(s))[len(s)/2].Seconds() * 1000 }

func BenchmarkBox(b *testing.B) {
	p := newPlane(b, sandbox.Spec{Memory: 2 << 30, CPUs: 2, Processes: 512})
	opts := p.options()
	opts.Egress = serveZeros
	box := sandboxtest.ManagerFor(b, p.id, opts).Box("bench")
	must(b, box.Ready(b.Context()))
	compare := func(b *testing.B, ours, baseline samples) {
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(ours.ms(), "ms")
		b.ReportMetric(baseline.ms(), "baseline-ms")
		b.ReportMetric(ours.ms()/baseline.ms(), "ratio")
	}
	bare := func() { must(b, exec.Command("bash", "-c", "true").Run()) }

	b.Run("true", func(b *testing.B) {
		var ours, host samples
		for b.Loop() {
			host.time(bare)
			ours.time(func() { sh(b, box, "true") })
		}
		compare(b, ours, host)
		kB, err := strconv.Atoi(sh(b, box, "ps -C .squad-guest -o rss= | awk '{kB += $1} END {print kB}'"))
		must(b, err)
		b.ReportMetric(float64(kB)/1024, "guest-MB")
	})
	b.Run("true in a turn", func(b *testing.B) {
		defer box.KeepAwake()() // so shells are started ahead
		var ours, host samples
		for b.Loop() {
			host.time(bare)
			ours.time(func() { sh(b, box, "true") })
		}
		compare(b, ours, host)
	})
	b.Run("kill", func(b *testing.B) {
		var ours, host samples
		for b.Loop() {
			id := time.Now().String()
			abandon(b, box, id, "setsid sleep 90 & echo started; sleep 90")
			ours.time(func() { _, err := box.Kill(b.Context(), id); must(b, err) })
			host.time(bare)
		}
		compare(b, ours, host)
	})
	b.Run("download", func(b *testing.B) {
		b.SetBytes(200_000_000)
		for b.Loop() {
			sh(b, box, "curl -s -o /dev/null http://service.invalid/200000000")
		}
	})
	b.Run("wake", func(b *testing.B) {
		id := p.container("bench").ID
		cli := func(args ...string) { must(b, exec.Command("docker", args...).Run()) }
		p.with(func() { p.spec.SleepAfter = 10 * time.Millisecond })
		sh(b, box, "true")
		var ours, usual samples
		for b.Loop() {
			eventually(b, "it sleeps", func() bool { return !p.isAwake("bench") })
			usual.time(func() { cli("start", id); cli("exec", id, "true") })
			cli("stop", id)
			ours.time(func() { sh(b, box, "true") })
		}
		compare(b, ours, usual)
	})
}
