package sandboxes

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/feed"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/sandbox"
)

const (
	installLabel = "install"
	maxPackages  = 500
	// feedPause spaces a build's lines on the feed, where each is a commit.
	feedPause = 2 * time.Second
)

var errOvertaken = errors.New("the sandbox's settings changed during the build")

// Installer changes the packages in agents' images.
type Installer struct {
	squadv1.UnimplementedInstallServiceServer
	boxes *Boxes
	log   *feed.Feed
}

// NewInstaller returns an Installer that reports its builds on the feed.
func NewInstaller(boxes *Boxes, log *feed.Feed) *Installer { return &Installer{boxes: boxes, log: log} }

// bare is a package's name without its version or architecture.
func bare(name string) string {
	if i := strings.IndexAny(name, "=:"); i >= 0 {
		return name[:i]
	}
	return name
}

// plan is a change to an agent's packages, worked out on the settings of one moment.
type plan struct {
	plane, own *squadv1.SandboxSettings // as they were
	packages   []string                 // the agent's own, afterwards
	spec       sandbox.Spec
}

func (in *Installer) plan(agent string, add, remove []string) (p plan, err error) {
	now := in.boxes.cfg.Current()
	p = plan{plane: now.GetSandbox(), own: now.GetAgents()[agent].GetSandbox()}
	if len(add)+len(p.own.GetPackages()) > maxPackages+len(remove) {
		return p, fault.Exhausted.New("an agent can have %d packages; for more, build an image and set sandbox.image", maxPackages)
	}
	p.packages = slices.Clone(p.own.GetPackages())
	named := func(name string) func(string) bool {
		return func(other string) bool { return strings.EqualFold(bare(other), bare(name)) }
	}
	for _, name := range remove {
		switch {
		case slices.ContainsFunc(p.own.GetPackages(), named(name)):
			p.packages = slices.DeleteFunc(p.packages, named(name))
		case slices.ContainsFunc(p.plane.GetPackages(), named(name)):
			return p, fault.Precondition.New("%s is installed for every agent; take it out of sandbox.packages with `squad config set`", name)
		default:
			return p, fault.NotFound.New("%.64q was not installed for %s; %s", name, agent, show.Hint(name, p.own.GetPackages()))
		}
	}
	for _, name := range add {
		if cmp.Or(p.own.GetImage(), p.plane.GetImage()) == "" { // Debian's names have no capitals
			name = strings.ToLower(bare(name)) + name[len(bare(name)):]
		}
		p.packages = append(slices.DeleteFunc(p.packages, named(name)), name)
	}
	slices.Sort(p.packages)
	own := cmp.Or(proto.CloneOf(p.own), &squadv1.SandboxSettings{})
	own.Packages = p.packages
	p.spec, err = specFor("cannot install", p.plane, own)
	return p, err
}

// Change adds and removes packages, and returns the agent's own. The setting changes only once
// the image is built and has been seen to start.
func (in *Installer) Change(ctx context.Context, agent string, add, remove []string) ([]string, error) {
	for {
		p, err := in.plan(agent, add, remove)
		if err != nil || len(add)+len(remove) == 0 {
			return p.packages, err
		}
		start := time.Now()
		if err = in.build(ctx, agent, p.spec); err == nil {
			err = in.keep(agent, p)
		}
		if errors.Is(err, errOvertaken) {
			continue
		}
		outcome := "ready after " + show.Duration(time.Since(start))
		if err != nil {
			outcome = "nothing was changed: " + err.Error()
		}
		in.log.Say(feed.Line{Agent: agent, Label: installLabel, Text: outcome, Failed: err != nil})
		return p.packages, err
	}
}

// build makes the image, and sees that it starts.
func (in *Installer) build(ctx context.Context, agent string, spec sandbox.Spec) error {
	var said time.Time
	exit, err := in.boxes.Confine(ctx, agent, spec, sandbox.Confined{
		Argv: []string{"bash", "-c", ":"}, Timeout: time.Minute,
		Progress: func(line string) {
			if in.boxes.tell(agent, line); time.Since(said) >= feedPause {
				said = time.Now()
				in.log.Say(feed.Line{Agent: agent, Label: installLabel, Text: text.Line(line, maxProgressLine)})
			}
		},
	})
	if err != nil {
		return err
	}
	if exit.Status != 0 {
		return fault.Precondition.New("the new image does not start (exit %d): %s", exit.Status, text.Line(string(exit.Output), maxProgressLine))
	}
	return nil
}

func (in *Installer) keep(agent string, p plan) error {
	return in.boxes.cfg.UpdateWith(func(next *squadv1.Settings) error {
		own := settings.Overrides(next, agent)
		if !proto.Equal(next.GetSandbox(), p.plane) || !proto.Equal(own.GetSandbox(), p.own) {
			return errOvertaken
		}
		own.Sandbox = cmp.Or(own.GetSandbox(), &squadv1.SandboxSettings{})
		if own.Sandbox.Packages = p.packages; proto.Size(own.GetSandbox()) == 0 {
			own.Sandbox = nil
		}
		return nil
	}, func(tx *store.Tx) error { return in.boxes.agents.Check(tx, agent) })
}
