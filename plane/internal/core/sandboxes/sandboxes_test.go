package sandboxes_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/sandboxes"
	"github.com/squadplane/squad/plane/internal/core/sandboxes/boxtest"
	"github.com/squadplane/squad/plane/internal/core/settings"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/sandbox"
)

// down is an engine that notes what it is asked to open, and fails.
type down struct {
	sandbox.Runtime
	asked sandbox.Spec
}

func (*down) Attach(context.Context, string, sandbox.Spec) (io.ReadWriteCloser, bool, error) {
	return nil, false, nil
}

func (d *down) Open(_ context.Context, _ string, spec sandbox.Spec, _ func(string)) (io.ReadWriteCloser, error) {
	d.asked = spec
	return nil, sandbox.ErrUnavailable
}

func apply(p boxtest.Plane, toml string) error {
	return p.Settings.Update(func(s *squadv1.Settings) error { return settings.Apply(s, []byte(toml)) })
}

func TestSettingsShapeTheSandbox(t *testing.T) {
	engine := &down{}
	p := boxtest.New(t, engine)
	for _, c := range []struct {
		toml string
		want sandbox.Spec
	}{
		{"llm.max_steps = 9", sandbox.Spec{Memory: 2 << 30, CPUs: 2, Processes: 1024, SleepAfter: 10 * time.Minute}},
		{
			"[sandbox]\nimage = 'a'\npackages = ['make', 'gcc']\ncpus = 1.5\nmemory = '1g'\n[agents.scout.sandbox]\npackages = ['gcc', 'bc']\nmemory = '512 MB'\nsleep_after = '1h'",
			sandbox.Spec{Image: "a", Packages: []string{"bc", "gcc", "make"}, Memory: 512 << 20, CPUs: 1.5, Processes: 1024, SleepAfter: time.Hour},
		},
	} {
		if err := apply(p, c.toml); err != nil {
			t.Fatal(err)
		}
		if err := sandboxes.Classify(p.Boxes.Box(boxtest.Agent).Ready(t.Context())); !errors.Is(err, fault.Unavailable) {
			t.Errorf("without an engine: %v", err)
		}
		if d := cmp.Diff(c.want, engine.asked); d != "" {
			t.Error(d)
		}
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	p := boxtest.New(t, &down{})
	for _, key := range []string{"sandbox", "agents.scout.sandbox"} {
		for _, line := range []string{
			"memory = 'lots'", "memory = '0'", "memory = '512'", "cpus = 0.0", "processes = 0", "sleep_after = 'soon'", "image = 'A B'", "packages = ['gcc; id']",
		} {
			if err := apply(p, key+"."+line); !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), key) {
				t.Errorf("%s.%s: %v", key, line, err)
			}
		}
	}
}

func TestAnAgentsSandboxFromStartToPurge(t *testing.T) {
	ctx, p := t.Context(), boxtest.New(t, boxtest.Narrated{Runtime: boxtest.Docker(t)})
	files := p.Boxes.Files(boxtest.Agent)
	awake := func(err error, want bool) {
		t.Helper()
		if got := p.Agents.Get(boxtest.Agent).GetAwake(); err != nil || got != want {
			t.Fatalf("awake is %v: %v", got, err)
		}
	}
	awake(p.Boxes.Problem(ctx), false)
	awake(files.WriteFile(ctx, "kept", nil), true)

	stream, err := squadv1.NewFeedServiceClient(boxtest.Serve(t, p.Feed.Register)).WatchFeed(ctx, &squadv1.WatchFeedRequest{Tail: 100})
	awake(err, true)
	said, err := stream.Recv()
	if lines := said.GetLines(); len(lines) != 2 || lines[0].GetText() != "building" || !strings.HasPrefix(lines[1].GetText(), "ready after") {
		t.Errorf("the feed has %v: %v", lines, err)
	}

	awake(p.Agents.Remove(ctx, boxtest.Agent, false), false)
	_, err = files.List(ctx, "kept")
	awake(err, true)
	awake(p.Agents.Remove(ctx, boxtest.Agent, true), false)
	for path, class := range map[string]fault.Class{"kept": fault.NotFound, "/etc/passwd": fault.Refused, ".": fault.Invalid} {
		_, err := files.ReadFile(ctx, path, 10)
		if got := fault.Of(sandboxes.Classify(fmt.Errorf("reading: %w", err))); got != class {
			t.Errorf("%s: %q: %v", path, got, err)
		}
	}
}
