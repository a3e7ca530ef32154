package hosts

import (
	"context"
	"fmt"
	"strings"
)

// Examine connects to each host that an agent holds.
func (f *Fleet) Examine(ctx context.Context) (string, error) {
	hosts := f.held()
	if len(hosts) == 0 {
		return "none given to an agent", nil
	}
	var why []string
	for _, err := range f.ConnectAll(ctx, ByOperator(), hosts...) {
		why = append(why, err.Error())
	}
	if len(why) == 0 {
		return "connected to " + List(hosts), nil
	}
	if problem := f.Problem(ctx); problem != nil {
		return "", fmt.Errorf("%w. %s", problem, strings.Join(why, "; "))
	}
	return "", fmt.Errorf("%s; `squad hosts check` tries again", strings.Join(why, "; "))
}
