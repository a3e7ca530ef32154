package docker

import (
	"context"
	"errors"
	"io"
	"strconv"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/squadplane/squad/sandbox"
	"github.com/squadplane/squad/sandbox/link"
)

// LabelThrowaway marks a throw-away container. Its value names the Runtime that waits for it. Containers
// that an older release left behind have the same label.
const LabelThrowaway = "squad.job"

const (
	// confinedProcesses leaves room for the OCI runtime's own threads, which a limit of one would not.
	confinedProcesses = 32
	// confineScript makes the kernel refuse every fork. Its CPU limit ends a busy process even if the plane has died.
	confineScript = `ulimit -u 0 -c 0 -t "$0" && exec "$@"`
	// steadyTimeout limits the calls to the engine that must finish even if the caller cancels.
	steadyTimeout = time.Minute
)

// Confine implements sandbox.Runtime.
func (r *Runtime) Confine(ctx context.Context, agent string, spec sandbox.Spec, proc sandbox.Confined) (exit sandbox.Exit, err error) {
	err = r.with(ctx, func(e *engine) error {
		id, err := r.createConfined(ctx, e, agent, spec, proc)
		if err != nil {
			return err
		}
		if exit, err = e.runConfined(ctx, id, proc); err != nil {
			cleaning, cancel := context.WithTimeout(context.WithoutCancel(ctx), steadyTimeout)
			defer cancel()
			_ = e.remove(cleaning, id) // or else when the engine is next listed
		}
		return err
	})
	return exit, err
}

func (r *Runtime) createConfined(ctx context.Context, e *engine, agent string, spec sandbox.Spec, proc sandbox.Confined) (string, error) {
	imageID, err := e.images.Ensure(ctx, spec.Image, spec.Packages, proc.Progress)
	if err != nil {
		return "", err
	}
	spec.Processes = confinedProcesses
	host, err := r.hostConfig(ctx, e, agent, spec)
	if err != nil {
		return "", err
	}
	const temporary = "rw,noexec,nosuid,nodev,mode=1777" // its content counts as the process's memory
	host.AutoRemove, host.ReadonlyRootfs, host.Mounts = true, true, nil
	host.Tmpfs = map[string]string{"/tmp": temporary, sandbox.Scratch: temporary}
	dir := "/"
	for _, m := range r.mounts(agent) {
		if m.Target == sandbox.Workspace && proc.Access != sandbox.NoWorkspace {
			m.ReadOnly = proc.Access == sandbox.ReadWorkspace
			host.Mounts, dir = []mount.Mount{m}, m.Target
		}
	}
	labels := r.labels(agent)
	labels[LabelThrowaway] = r.run
	cpuSeconds := strconv.Itoa(int(proc.Timeout.Seconds()) + 5)
	// A cancelled request could still make the container, and nobody would know its ID.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), steadyTimeout)
	defer cancel()
	created, err := e.ContainerCreate(ctx, &container.Config{
		Image:      imageID,
		Hostname:   hostname,
		User:       user(link.AgentUID),
		Entrypoint: append([]string{"bash", "-c", confineScript, cpuSeconds}, proc.Argv...),
		WorkingDir: dir,
		// Numerical libraries would otherwise fail on their first thread.
		Env:         []string{"HOME=" + sandbox.Home, "USER=agent", "LC_CTYPE=C.UTF-8", "OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1"},
		Labels:      labels,
		Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
		OpenStdin:   true, StdinOnce: true, AttachStdin: true, AttachStdout: true, AttachStderr: true,
	}, host, nil, nil, "")
	return created.ID, err
}

func (e *engine) runConfined(ctx context.Context, id string, proc sandbox.Confined) (exit sandbox.Exit, _ error) {
	if err := ctx.Err(); err != nil {
		return exit, err
	}
	steady, cancel := context.WithTimeout(context.WithoutCancel(ctx), proc.Timeout+steadyTimeout)
	defer cancel()
	stream, err := e.ContainerAttach(steady, id, container.AttachOptions{Stream: true, Stdin: true, Stdout: true, Stderr: true})
	if err != nil {
		return exit, err
	}
	defer stream.Close()
	context.AfterFunc(steady, stream.Close)
	removed, lost := e.ContainerWait(steady, id, container.WaitConditionRemoved)
	if err := e.ContainerStart(steady, id, container.StartOptions{}); err != nil {
		return exit, err
	}
	limited, stop := context.WithTimeout(ctx, proc.Timeout)
	defer stop()
	spare := context.AfterFunc(limited, func() { _ = e.ContainerKill(steady, id, "KILL") }) // it may have just ended
	go func() {
		if proc.Stdin != nil {
			_, _ = io.Copy(stream.Conn, proc.Stdin) // the process need not read it all
		}
		_ = stream.CloseWrite()
	}()
	var output link.Output
	_, err = stdcopy.StdCopy(&output, &output, stream.Reader)
	exit.Output, exit.Dropped = output.Bytes()
	if err != nil {
		return exit, err
	}
	select {
	case err = <-lost:
	case ended := <-removed:
		const killed = 137
		exit.Status = int(ended.StatusCode)
		if !spare() && exit.Status == killed {
			exit.TimedOut, err = ctx.Err() == nil, ctx.Err()
		}
	}
	return exit, err
}

// removeThrowaways removes an agent's throw-away containers, which would keep its workspace in use.
func (r *Runtime) removeThrowaways(ctx context.Context, e *engine, agent string) error {
	found, err := e.ContainerList(ctx, container.ListOptions{All: true, Filters: filters.NewArgs(
		filters.Arg("label", LabelPlane+"="+r.plane), filters.Arg("label", LabelAgent+"="+agent), filters.Arg("label", LabelThrowaway))})
	for _, c := range found {
		err = errors.Join(err, e.remove(ctx, c.ID))
	}
	return err
}
