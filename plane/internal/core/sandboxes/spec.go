package sandboxes

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"
	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/settings"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/sandbox"
)

const (
	defaultMemory     = "2g"
	defaultCPUs       = 2
	defaultProcesses  = 1024
	defaultSleepAfter = 10 * time.Minute
)

// specFor lays an agent's sandbox settings, which may be nil, over the plane's. key names the
// section in an error.
func specFor(key string, plane, own *squadv1.SandboxSettings) (sandbox.Spec, error) {
	s := &squadv1.SandboxSettings{Cpus: new(float64(defaultCPUs)), Processes: new(int64(defaultProcesses))}
	proto.Merge(s, plane)
	proto.Merge(s, own)
	slices.Sort(s.Packages)
	spec := sandbox.Spec{
		Image: s.GetImage(), Packages: slices.Compact(s.Packages), Runtime: s.GetRuntime(),
		CPUs: s.GetCpus(), Processes: s.GetProcesses(),
	}
	var err error
	// To the sandbox, zero means no limit, which a slip of the hand must not ask for.
	spec.Memory, err = units.RAMInBytes(cmp.Or(strings.TrimSpace(s.GetMemory()), defaultMemory))
	switch {
	case err != nil || spec.Memory <= 0:
		return spec, fault.Invalid.New(`%s.memory: %q is not an amount of memory; write one such as "512m" or "2g"`, key, s.GetMemory())
	case !(spec.CPUs > 0):
		return spec, fault.Invalid.New("%s.cpus: %v is not above zero; give a number of cores, such as 0.5 or 2", key, spec.CPUs)
	case spec.Processes <= 0:
		return spec, fault.Invalid.New("%s.processes: %d is not above zero; give a number such as %d", key, spec.Processes, defaultProcesses)
	}
	if spec.SleepAfter, err = settings.Duration(key+".sleep_after", s.GetSleepAfter(), defaultSleepAfter); err != nil {
		return spec, err
	}
	if err := spec.Validate(); err != nil {
		return spec, fault.Invalid.New("%s: %w", key, err)
	}
	return spec, nil
}

func check(next *squadv1.Settings) error {
	if _, err := specFor("sandbox", next.GetSandbox(), nil); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(next.GetAgents())) {
		if own := next.GetAgents()[name].GetSandbox(); own != nil {
			if _, err := specFor(fmt.Sprintf("agents.%s.sandbox", name), next.GetSandbox(), own); err != nil {
				return err
			}
		}
	}
	return nil
}
