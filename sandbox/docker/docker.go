// Package docker is the sandbox runtime for a Docker engine, local or remote.
package docker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"

	"github.com/squadplane/squad/proto/backoff"
	"github.com/squadplane/squad/sandbox"
	"github.com/squadplane/squad/sandbox/image"
)

// Labels on every container and volume.
const (
	LabelPlane = "squad.plane"
	LabelAgent = "squad.agent"
)

const (
	labelSpec  = "squad.spec"
	labelGuest = "squad.guest"
	minAPI     = "1.41"
)

// Runtime keeps one plane's sandboxes in Docker.
type Runtime struct {
	plane    string
	guestDir string
	run      string // tells this Runtime's throw-away containers from those that a dead one left

	engine atomic.Pointer[engine]
}

// engine is a Docker that has answered at least once.
type engine struct {
	*client.Client
	images *image.Store
	guest  *guestFile
}

// New returns the runtime of a plane. guestDir contains squad-guest-linux-ARCH. Docker is not
// contacted until it is needed.
func New(planeID, guestDir string) *Runtime {
	return &Runtime{plane: planeID, guestDir: guestDir, run: rand.Text()}
}

// Name is the name of an agent's container, and the start of its volumes' names.
func (r *Runtime) Name(agent string) string { return "squad-" + r.plane + "-" + agent }

func (r *Runtime) connect(ctx context.Context) (*engine, error) {
	if e := r.engine.Load(); e != nil {
		return e, nil
	}
	c, err := NewClient()
	if err != nil {
		return nil, fmt.Errorf("%w: cannot tell where Docker is: %w; fix DOCKER_HOST or run `docker context use`", sandbox.ErrUnavailable, err)
	}
	arch, err := probe(ctx, c)
	if err != nil || !r.engine.CompareAndSwap(nil, &engine{c, image.NewStore(c), newGuestFile(r.guestDir, arch)}) {
		_ = c.Close() // it failed, or another caller connected first
	}
	return r.engine.Load(), err
}

// probe checks that an engine will do, and returns its architecture.
func probe(ctx context.Context, c *client.Client) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	v, err := c.ServerVersion(ctx)
	switch {
	case err != nil:
		return "", unavailable(err)
	case versions.LessThan(v.APIVersion, minAPI):
		return "", fmt.Errorf("%w: Docker %s is too old; install 20.10 or newer", sandbox.ErrUnavailable, v.Version)
	case v.Os != "linux":
		return "", fmt.Errorf("%w: Docker runs %s containers; switch it to Linux ones", sandbox.ErrUnavailable, v.Os)
	}
	return v.Arch, nil
}

func unavailable(err error) error {
	return fmt.Errorf("%w: Docker is not answering (%w); start it, check that this user may use it, or set DOCKER_HOST", sandbox.ErrUnavailable, err)
}

// classify marks the errors that mean the engine is gone.
func classify(err error) error {
	var network *net.OpError
	if client.IsErrConnectionFailed(err) || errors.As(err, &network) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return unavailable(err)
	}
	return err
}

// with runs f on the engine.
func (r *Runtime) with(ctx context.Context, f func(*engine) error) error {
	e, err := r.connect(ctx)
	if err != nil {
		return err
	}
	return classify(f(e))
}

// Check implements sandbox.Runtime.
func (r *Runtime) Check(ctx context.Context) error {
	e, err := r.connect(ctx)
	if err != nil {
		return err
	}
	if _, err := probe(ctx, e.Client); err != nil {
		return err
	}
	_, err = e.guest.digest()
	return err
}

// Watch implements sandbox.Runtime.
func (r *Runtime) Watch(ctx context.Context, listed func([]sandbox.Instance), started func(agent string)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return r.with(ctx, func(e *engine) error {
		ours := filters.Arg("label", LabelPlane+"="+r.plane)
		// Subscribing first leaves no gap after the list.
		starts, failed := e.Events(ctx, events.ListOptions{Filters: filters.NewArgs(
			ours, filters.Arg("type", "container"), filters.Arg("event", "start"))})
		all, err := e.ContainerList(ctx, container.ListOptions{All: true, Filters: filters.NewArgs(ours)})
		if err != nil {
			return err
		}
		var instances []sandbox.Instance
		for _, c := range all {
			switch run := c.Labels[LabelThrowaway]; {
			case run == "":
				instances = append(instances, sandbox.Instance{Agent: c.Labels[LabelAgent], Running: c.State == container.StateRunning || c.State == container.StatePaused})
			case run != r.run || c.State == container.StateExited:
				_ = e.remove(ctx, c.ID) // one that is stuck must not keep the boxes from being watched
			}
		}
		listed(instances)
		for {
			select {
			case event := <-starts:
				if labels := event.Actor.Attributes; labels[LabelThrowaway] == "" {
					started(labels[LabelAgent])
				}
			case err := <-failed:
				return err
			}
		}
	})
}

// find returns the agent's container, or nil.
func (r *Runtime) find(ctx context.Context, e *engine, agent string) (*container.InspectResponse, error) {
	c, err := e.ContainerInspect(ctx, r.Name(agent))
	switch {
	case errdefs.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, err
	case !r.owns(c.Config.Labels, agent):
		return nil, fmt.Errorf("the container %s is not this plane's; rename or remove it", r.Name(agent))
	}
	return &c, nil
}

func (r *Runtime) owns(labels map[string]string, agent string) bool {
	return labels[LabelPlane] == r.plane && labels[LabelAgent] == agent
}

// Attach implements sandbox.Runtime.
func (r *Runtime) Attach(ctx context.Context, agent string, spec sandbox.Spec) (stream io.ReadWriteCloser, current bool, err error) {
	err = r.with(ctx, func(e *engine) error {
		c, err := r.find(ctx, e, agent)
		if c == nil || !c.State.Running {
			return err
		}
		if c.State.Paused { // by a plane that died in ReadHome
			if err := e.ContainerUnpause(ctx, c.ID); err != nil {
				return err
			}
		}
		current = c.Config.Labels[labelSpec] == fingerprint(spec)
		stream, err = e.attach(ctx, c.ID)
		return err
	})
	return stream, current, err
}

// Open implements sandbox.Runtime.
func (r *Runtime) Open(ctx context.Context, agent string, spec sandbox.Spec, progress func(string)) (stream io.ReadWriteCloser, err error) {
	err = r.with(ctx, func(e *engine) error {
		id, err := r.prepare(ctx, e, agent, spec, progress)
		// If an earlier squadd died while creating the container, the name is taken before the container can be found.
		retry := backoff.Policy{First: 100 * time.Millisecond, Longest: 15 * time.Second}
		for pause := retry.First; errdefs.IsConflict(err) && pause < retry.Longest; pause = retry.Next(pause) {
			backoff.Sleep(ctx, pause)
			id, err = r.prepare(ctx, e, agent, spec, progress)
		}
		if err != nil {
			return err
		}
		if err := e.ContainerStart(ctx, id, container.StartOptions{}); err != nil {
			return err
		}
		stream, err = e.attach(ctx, id)
		return err
	})
	return stream, err
}

// Stop implements sandbox.Runtime.
func (r *Runtime) Stop(ctx context.Context, agent string) error {
	return r.with(ctx, func(e *engine) error {
		c, err := r.find(ctx, e, agent)
		if c == nil {
			return err
		}
		return e.ContainerStop(ctx, c.ID, container.StopOptions{})
	})
}

// Remove implements sandbox.Runtime.
func (r *Runtime) Remove(ctx context.Context, agent string, purge bool) error {
	return r.with(ctx, func(e *engine) error {
		c, err := r.find(ctx, e, agent)
		if c != nil {
			err = e.remove(ctx, c.ID)
		}
		if err == nil {
			err = r.removeThrowaways(ctx, e, agent)
		}
		if err != nil || !purge {
			return err
		}
		for _, m := range r.mounts(agent) {
			v, err := e.VolumeInspect(ctx, m.Source)
			if err == nil && r.owns(v.Labels, agent) {
				err = e.VolumeRemove(ctx, m.Source, false)
			}
			if err != nil && !errdefs.IsNotFound(err) {
				return err
			}
		}
		return nil
	})
}

// remove deletes a container with the anonymous volumes that its image declared. Named ones stay.
func (e *engine) remove(ctx context.Context, id string) error {
	err := e.ContainerRemove(ctx, id, container.RemoveOptions{Force: true, RemoveVolumes: true})
	if errdefs.IsConflict(err) {
		err = e.awaitRemoval(ctx, id)
	}
	if errdefs.IsNotFound(err) {
		return nil
	}
	return err
}

// awaitRemoval waits for a removal that is under way, such as one that an earlier squadd began before it died.
func (e *engine) awaitRemoval(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	ended, failed := e.ContainerWait(ctx, id, container.WaitConditionRemoved)
	select {
	case end := <-ended:
		if end.Error != nil {
			return errors.New(end.Error.Message)
		}
		return nil
	case err := <-failed:
		return err
	}
}
