package docker

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"github.com/squadplane/squad/sandbox"
	"github.com/squadplane/squad/sandbox/link"
)

const hostname = "sandbox"

// fingerprint covers what can change only by making a new container.
func fingerprint(s sandbox.Spec) string {
	packages := slices.Sorted(slices.Values(s.Packages))
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %d %g %d %q %q", s.Image, packages, s.Memory, s.CPUs, s.Processes, s.Runtime, s.Authority))
	return fmt.Sprintf("%x", sum[:8])
}

// prepare returns the ID of a container that matches spec. An old one is removed only once the
// new one's image is at hand.
func (r *Runtime) prepare(ctx context.Context, e *engine, agent string, spec sandbox.Spec, progress func(string)) (string, error) {
	old, err := r.find(ctx, e, agent)
	if err != nil {
		return "", err
	}
	matches := old != nil && old.Config.Labels[labelSpec] == fingerprint(spec)
	if matches && old.State.Running {
		return old.ID, nil // a newer guest or image can wait until it has slept
	}
	guest, err := e.guest.digest()
	if err != nil {
		return "", err
	}
	imageID, err := e.images.Ensure(ctx, spec.Image, spec.Packages, progress)
	if err != nil {
		return "", err
	}
	// One that never started may never have been given its guest.
	if matches && old.State.Status == container.StateExited && old.Image == imageID && old.Config.Labels[labelGuest] == guest {
		return old.ID, nil
	}
	host, err := r.hostConfig(ctx, e, agent, spec)
	if err != nil {
		return "", err
	}
	if old != nil {
		if err := e.remove(ctx, old.ID); err != nil {
			return "", err
		}
	}
	labels := r.labels(agent)
	labels[labelSpec], labels[labelGuest] = fingerprint(spec), guest
	// Not cancellable: the engine would make the container anyway, and the plane would not know of it.
	creating, cancel := context.WithTimeout(context.WithoutCancel(ctx), steadyTimeout)
	defer cancel()
	created, err := e.ContainerCreate(creating, &container.Config{
		Image:       imageID,
		Hostname:    hostname,
		User:        user(link.AgentUID),
		Entrypoint:  []string{link.GuestPath, "serve", agent},
		WorkingDir:  "/",
		Env:         slices.Concat(environment, trustVariables),
		Labels:      labels,
		Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
		StopSignal:  "SIGKILL", // the guest ignores every other signal, since the agent could send those
	}, host, nil, nil, r.Name(agent))
	if err != nil {
		return "", err
	}
	return created.ID, e.install(ctx, created.ID, spec.Authority)
}

func user(id int) string { return fmt.Sprintf("%d:%[1]d", id) }

const proxyURL, noProxy = "http://" + link.ProxyAddress, "localhost,127.0.0.1,::1"

var environment = []string{
	"HOME=" + sandbox.Home, "USER=agent", "LOGNAME=agent",
	"LC_CTYPE=C.UTF-8", // LANG would have every process load a dozen more locale files
	"HTTP_PROXY=" + proxyURL, "HTTPS_PROXY=" + proxyURL, "NO_PROXY=" + noProxy,
	"http_proxy=" + proxyURL, "https_proxy=" + proxyURL, "no_proxy=" + noProxy,
}

func (r *Runtime) labels(agent string) map[string]string {
	return map[string]string{LabelPlane: r.plane, LabelAgent: agent}
}

func (r *Runtime) mounts(agent string) []mount.Mount {
	volume := func(suffix, target string) mount.Mount {
		return mount.Mount{
			Type: mount.TypeVolume, Source: r.Name(agent) + suffix, Target: target,
			VolumeOptions: &mount.VolumeOptions{NoCopy: true, Labels: r.labels(agent)},
		}
	}
	return []mount.Mount{volume(".home", sandbox.Home), volume(".workspace", sandbox.Workspace)}
}

func (r *Runtime) hostConfig(ctx context.Context, e *engine, agent string, spec sandbox.Spec) (*container.HostConfig, error) {
	info, err := e.Info(ctx)
	if err != nil {
		return nil, err
	}
	if _, known := info.Runtimes[spec.Runtime]; spec.Runtime != "" && !known {
		return nil, fmt.Errorf("the engine has no runtime %q; add it to Docker's daemon.json, or unset sandbox.runtime", spec.Runtime)
	}
	host := &container.HostConfig{
		NetworkMode: "none",
		ExtraHosts:  []string{hostname + ":127.0.0.1"},
		CapDrop:     []string{"ALL"},
		SecurityOpt: []string{"no-new-privileges"},
		IpcMode:     container.IPCModePrivate,
		Init:        new(false), // an engine may add its own by default
		LogConfig:   container.LogConfig{Type: "none"},
		Mounts:      r.mounts(agent),
		Runtime:     spec.Runtime,
		Memory:      spec.Memory, MemorySwap: spec.Memory, PidsLimit: &spec.Processes,
	}
	// The engine refuses a CPU limit above what it has, or one that it cannot enforce.
	if info.CPUCfsQuota {
		host.NanoCPUs = int64(min(spec.CPUs, float64(info.NCPU)) * 1e9)
	}
	return host, nil
}
