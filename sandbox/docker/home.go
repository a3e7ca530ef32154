package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"

	"github.com/squadplane/squad/sandbox"
)

// ReadHome implements sandbox.Runtime.
func (r *Runtime) ReadHome(ctx context.Context, agent string, read func(io.Reader) error) error {
	e, err := r.connect(ctx)
	if err != nil {
		return err
	}
	if _, err := e.VolumeInspect(ctx, r.mounts(agent)[0].Source); errdefs.IsNotFound(err) {
		return nil
	}
	return r.withVolumes(ctx, e, agent, func(id string) (err error) {
		box, err := r.find(ctx, e, agent)
		if err != nil {
			return classify(err)
		}
		if box != nil && box.State.Running && !box.State.Paused {
			// Neither call may be cut short, or nobody would know that the box is frozen.
			steady := context.WithoutCancel(ctx)
			switch paused := e.ContainerPause(steady, box.ID); {
			case paused == nil:
				defer func() { err = errors.Join(err, e.ContainerUnpause(steady, box.ID)) }()
			case !errdefs.IsConflict(paused): // a conflict means that it has just stopped
				return fmt.Errorf("the engine cannot freeze the sandbox (%w); stop it with `docker stop %s`", paused, r.Name(agent))
			}
		}
		archive, _, err := e.CopyFromContainer(ctx, id, sandbox.Home)
		if err != nil {
			return classify(err)
		}
		defer archive.Close()
		return read(archive)
	})
}

// WriteHome implements sandbox.Runtime.
func (r *Runtime) WriteHome(ctx context.Context, agent string, archive io.Reader) error {
	e, err := r.connect(ctx)
	if err != nil {
		return err
	}
	return r.withVolumes(ctx, e, agent, func(id string) error {
		return e.CopyToContainer(ctx, id, path.Dir(sandbox.Home), archive, container.CopyToContainerOptions{})
	})
}

// withVolumes calls use with a container that has an agent's volumes and never runs. The agent's own
// container may not exist, and the engine would lock it for the whole copy.
func (r *Runtime) withVolumes(ctx context.Context, e *engine, agent string, use func(id string) error) error {
	imageID, err := e.images.Empty(ctx)
	if err != nil {
		return classify(err)
	}
	labels := r.labels(agent)
	labels[LabelThrowaway] = r.run
	steady := context.WithoutCancel(ctx)
	created, err := e.ContainerCreate(steady, &container.Config{Image: imageID, Cmd: []string{"none"}, Labels: labels},
		&container.HostConfig{NetworkMode: "none", Mounts: r.mounts(agent)}, nil, nil, "")
	if err != nil {
		return classify(err)
	}
	return errors.Join(use(created.ID), e.remove(steady, created.ID))
}
