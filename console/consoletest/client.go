package consoletest

import (
	"context"
	"testing"

	"github.com/squadplane/squad/console/internal/client"
	"github.com/squadplane/squad/console/internal/oauth"
	"github.com/squadplane/squad/plane/planetest"
)

// Client connects to a plane as the console does, until the test ends.
func Client(t *testing.T, p *planetest.Plane) *client.Client {
	t.Helper()
	plane, err := client.New(p.State)
	planetest.Must(t, err)
	t.Cleanup(func() { plane.Close() })
	return plane
}

// Logins takes the plane's OAuth logins as the console does, and says what a person would read.
func Logins(ctx context.Context, plane *client.Client, say func(line string)) error {
	return oauth.Run(ctx, plane, say)
}
