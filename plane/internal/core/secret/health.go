package secret

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// HealthCheck reads every secret that is stored or needed, and says how to set those that fail.
func (v *Vault) HealthCheck(context.Context) (string, error) {
	stored := v.storedNames()
	names := slices.Clone(stored)
	for _, needed := range v.needed {
		names = append(names, needed()...)
	}
	slices.Sort(names)
	var failures []error
	for _, name := range slices.Compact(names) {
		if _, err := v.Get(name); name != "" {
			failures = append(failures, err)
		}
	}
	return fmt.Sprintf("%d stored, %d from squadd's environment", len(stored), len(v.List())-len(stored)), errors.Join(failures...)
}
