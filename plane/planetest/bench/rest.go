package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/squadplane/squad/plane/planetest/fakemodel"
)

const (
	settle = 3 * time.Second
	watch  = 5 * time.Second
)

// resident returns a size in /proc/PID/status, in MB.
func resident(pid int, field string) float64 {
	_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))), field+":")
	return must(strconv.ParseFloat(strings.Fields(rest)[0], 64)) * 1024 / 1e6
}

// cpu returns the time that a process's threads have run for.
func cpu(pid int) (total time.Duration) {
	for _, path := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))) {
		total += time.Duration(must(strconv.ParseInt(strings.Fields(string(must(os.ReadFile(path))))[0], 10, 64)))
	}
	return total
}

// resting judges anonymous memory. The rest of what is resident is pages of files, which the kernel can drop.
func (b *bench) resting(what string, limit float64) []figure {
	time.Sleep(settle)
	before := cpu(b.PID())
	time.Sleep(watch)
	own, used := resident(b.PID(), "RssAnon"), cpu(b.PID())-before
	return []figure{
		{"squadd at rest, " + what, fmt.Sprintf("%.1f MB its own (%.1f MB resident)", own, resident(b.PID(), "VmRSS")), fmt.Sprintf("%.0f MB its own", limit), own <= limit},
		{"its CPU over " + watch.String(), ms(used), "none (under 0.1%)", used < watch/1000},
	}
}

func (b *bench) oneCommand() {
	b.model.SetScript(fakemodel.Sequence(trueCall(0), fakemodel.Say("Done.")))
	check(b.wake(scout, "go"))
}

func atRest(b *bench) []figure {
	b.oneCommand()
	figures := b.resting("one agent after a turn", 14)
	for i := range 999 {
		b.create(fmt.Sprint("idle-", i))
	}
	figures = append(figures, b.resting("1,000 agents", 20)...)

	var f floor
	var starts samples
	for range 9 {
		check(b.Stop(syscall.SIGTERM))
		b.sample(&f, 10)
		starts.time(func() {
			check(b.Start())
			b.squad("wake", "idle-0", "hello")
		})
	}
	return append(figures, f.within("squadd's start to a turn's answer, 1,000 agents", starts, 60, 0))
}

func idleSandbox(b *bench) []figure {
	b.oneCommand()
	time.Sleep(settle)
	size := 0.0
	for _, pid := range strings.Fields(run(exec.Command("docker", "top", must(b.Docker("container"))[0], "-o", "pid")))[1:] {
		size += resident(must(strconv.Atoi(pid)), "VmRSS")
	}
	return []figure{{"all that runs in an idle sandbox", fmt.Sprintf("%.1f MB", size), "12 MB", size <= 12}}
}
