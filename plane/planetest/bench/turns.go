package main

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/squadplane/squad/plane/planetest/fakemodel"
)

// trueCall differs each time, as the repeat stop requires. Its usage is fixed, so that a history
// stays as long as the row made it.
func trueCall(n int64) fakemodel.Response {
	return counted(fakemodel.Call("bash", fmt.Sprintf(`{"command":"true #%d"}`, n)))
}

func counted(r fakemodel.Response) fakemodel.Response {
	r.Usage = &fakemodel.Usage{Input: 150_000, Output: 20}
	return r
}

func plainTurn(b *bench) []figure {
	b.warm(scout)
	var f floor
	var turns samples
	for range 100 {
		b.sample(&f, 2)
		turns.time(func() { b.squad("wake", "hello") })
	}
	return []figure{f.within("squad wake with no tool call, start to exit", turns, 8, 0)}
}

func shortStep(b *bench) []figure { return []figure{b.steps("one step", 2)} }

func longStep(b *bench) []figure {
	b.model.SetScript(fakemodel.Sequence(counted(fakemodel.Say("Noted."))))
	check(b.wake(scout, "hello"))
	for range 200 {
		check(b.wake(scout, strings.Repeat("A line of \"history\" to carry.\n", 95)))
	}
	b.model.SetScript(func(r fakemodel.Request) fakemodel.Response {
		return counted(fakemodel.Say(strconv.Itoa(len(r.Body))))
	})
	size := must(strconv.Atoi(strings.TrimSpace(run(b.Command(ctx, "squad", "wake", "size?")))))
	if size < 600_000 {
		check(fmt.Errorf("the history has only %d bytes", size))
	}
	return []figure{b.steps(fmt.Sprintf("one step with %d KB of history", size/1000), 3)}
}

// steps times from just before a reply that asks for bash is written, to the whole of the next request.
func (b *bench) steps(what string, budget time.Duration) figure {
	const turns, each = 10, 20
	b.warm(scout)
	var f floor
	var gaps samples
	var mu sync.Mutex
	for range turns {
		var n int64
		var replied time.Time
		b.model.SetScript(func(r fakemodel.Request) fakemodel.Response {
			mu.Lock()
			defer mu.Unlock()
			if n++; n > 1 {
				gaps = append(gaps, r.Received.Sub(replied))
			}
			if replied = time.Now(); n > each {
				return counted(fakemodel.Say("Done."))
			}
			return trueCall(n)
		})
		b.sample(&f, each)
		check(b.wake(scout, "go"))
	}
	mu.Lock()
	defer mu.Unlock()
	return f.within(what, gaps, budget, 2)
}

func sleeping(b *bench) []figure {
	b.warm(scout)
	container := must(b.Docker("container"))[0]
	// The baseline is a container of the same image and confinement, started the usual way.
	image := strings.TrimSpace(run(exec.Command("docker", "inspect", "--format", "{{.Image}}", container)))
	plain := strings.TrimSpace(run(exec.Command("docker", "create", "--network", "none", image, "sleep", "600")))
	defer func() { run(exec.Command("docker", "rm", "--force", plain)) }()

	var f floor
	var asked, answered, usual samples
	check(b.Apply(`sandbox.sleep_after = "1s"`))
	for range 9 {
		arrived := make(chan time.Time, 2)
		script := fakemodel.Sequence(trueCall(0), fakemodel.Say("Done."))
		b.model.SetScript(func(r fakemodel.Request) fakemodel.Response {
			arrived <- r.Received
			return script(r)
		})
		b.warm(scout)
		await("the sandbox to sleep", func() bool {
			time.Sleep(200 * time.Millisecond)
			return !b.agent(scout).GetAwake() && run(exec.Command("docker", "inspect", "--format", "{{.State.Running}}", container)) == "false\n"
		})
		b.sample(&f, 10)
		start := time.Now()
		b.squad("wake", "go")
		asked, answered = append(asked, (<-arrived).Sub(start)), append(answered, (<-arrived).Sub(start))
		usual.time(func() {
			run(exec.Command("docker", "start", plain))
			run(exec.Command("docker", "exec", plain, "true"))
		})
		run(exec.Command("docker", "kill", plain))
	}
	times := ratio(answered.median(), usual.median())
	return []figure{f.within("asleep: squad wake to the first model request", asked, 8, 0), {
		"asleep: squad wake to the first command's result", fmt.Sprintf("%s = %.2f ×", ms(answered.median()), times),
		fmt.Sprintf("1.3 × (docker start + X = %s)", ms(usual.median())), times <= 1.3,
	}}
}

// stop times squad stop to its exit, which comes after the tree is dead; that is then checked.
func stop(b *bench) []figure {
	b.warm(scout)
	b.model.SetScript(fakemodel.Sequence(fakemodel.Call("bash", `{"command":"setsid sleep 600 & (sleep 600; :) & touch /tmp/began; sleep 600"}`)))
	var f floor
	var stops samples
	for range 15 {
		b.squad("wake", "--detach", "go")
		b.squad("sh", "--", "bash", "-c", "until rm /tmp/began 2>/dev/null; do sleep 0.01; done")
		b.sample(&f, 5)
		stops.time(func() { b.squad("stop") })
		if strings.Contains(run(b.Command(ctx, "squad", "sh", "--", "bash", "-c", "cat /proc/[0-9]*/comm")), "sleep") {
			check(errors.New("a process outlived the stop"))
		}
	}
	return []figure{f.within("squad stop, start to the process tree being dead", stops, 15, 0)}
}

func crowd(b *bench) []figure {
	const agents, each = 50, 60
	var names []string
	for i := range agents {
		names = append(names, fmt.Sprint("crowd-", i))
		b.create(names[i])
		b.warm(names[i])
	}
	var serial atomic.Int64
	b.model.SetScript(func(r fakemodel.Request) fakemodel.Response {
		if turn := r.Body[bytes.LastIndex(r.Body, []byte("take your steps")):]; bytes.Count(turn, []byte("true #")) >= each {
			return counted(fakemodel.Say("Done."))
		}
		return trueCall(serial.Add(1))
	})
	var steps, bare samples
	for range 5 {
		bare.time(func() {
			var spawners errgroup.Group
			spawners.SetLimit(2 * runtime.NumCPU())
			for range agents * each {
				spawners.Go(exec.Command("bash", "-c", "true").Run)
			}
			check(spawners.Wait())
		})
		steps.time(func() {
			var turns errgroup.Group
			for _, name := range names {
				turns.Go(func() error { return b.wake(name, "take your steps") })
			}
			check(turns.Wait())
		})
	}
	rate := func(s samples) float64 { return agents * each / s.median().Seconds() }
	share := rate(steps) / rate(bare)
	return []figure{{
		"steps a second, 50 agents at once", fmt.Sprintf("%.0f = %.2f of bare bash", rate(steps), share),
		fmt.Sprintf("a third of %.0f", rate(bare)), share >= 1.0/3,
	}}
}

// longLife takes 10,000 turns in one conversation, which is condensed as it fills the context.
func longLife(b *bench) []figure {
	b.create("young")
	b.warm("young")
	b.warm(scout)
	b.model.SetScript(fakemodel.Sequence(fakemodel.Say(strings.Repeat("That is done, and nothing else needs you. ", 5))))
	talk := func(name string, from, to int) {
		for i := from; i < to; i++ {
			check(b.wake(name, fmt.Sprintf("This is turn %d: look at the queue and tell me what has changed.", i)))
		}
	}
	talk(scout, 1, 10)
	early := resident(b.PID(), "RssAnon")
	earlyAll := resident(b.PID(), "VmRSS")
	talk(scout, 10, 10_000)
	late, lateAll := resident(b.PID(), "RssAnon"), resident(b.PID(), "VmRSS")
	var young, old samples
	for i := range 31 {
		if i%5 == 0 {
			b.squad("do", "young", "/clear")
			talk("young", 1, 8)
		}
		young.time(func() { b.squad("wake", "young", "hello") })
		old.time(func() { b.squad("wake", scout, "hello") })
	}
	times := ratio(old.median(), young.median())
	return []figure{
		{"turn 10,000 against turn 10: squad wake", fmt.Sprintf("%s = %.2f ×", ms(old.median()), times), "1.5 × " + ms(young.median()), times <= 1.5},
		{
			"turn 10,000 against turn 10: resident", fmt.Sprintf("%.1f MB = %.2f × (%.1f MB its own)", lateAll, lateAll/earlyAll, late),
			fmt.Sprintf("1.5 × %.1f MB (%.1f MB its own)", earlyAll, early), lateAll <= 1.5*earlyAll,
		},
	}
}
