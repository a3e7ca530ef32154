package hosts

import (
	"context"
	"fmt"
	"strings"
)

// healthCheck connects to each host that is given to an agent.
func (hs *Hosts) healthCheck(ctx context.Context) (string, error) {
	hosts := hs.assigned()
	if len(hosts) == 0 {
		return "none given to an agent", nil
	}
	var why []string
	for _, err := range hs.ConnectAll(ctx, By(Operator), hosts...) {
		why = append(why, err.Error())
	}
	if len(why) == 0 {
		return "connected to " + List(hosts), nil
	}
	if problem := hs.Problem(ctx); problem != nil {
		return "", fmt.Errorf("%w. %s", problem, strings.Join(why, "; "))
	}
	return "", fmt.Errorf("%s; `squad hosts check` tries again", strings.Join(why, "; "))
}
