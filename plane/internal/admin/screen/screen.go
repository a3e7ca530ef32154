// Package screen is the plane's part in the console: its settings, and the rows of the command table
// that a console answers itself.
package screen

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// New returns /config and /quit, and has the console's settings checked.
func New(cfg *settings.Store) feature.Feature {
	cfg.Check(check)
	return feature.Feature{Commands: commands()}
}

func check(s *squadv1.Settings) error {
	theme := strings.ToLower(s.GetConsole().GetTheme())
	if theme != "" && !slices.Contains(show.Themes(), theme) {
		return fmt.Errorf("console.theme: %.40q is not a theme; %s", theme, show.Hint(theme, show.Themes()))
	}
	return nil
}

// These commands reach the plane only from a client that has no screen.
func commands() []command.Command {
	return []command.Command{{
		Name: "config", Usage: "[" + strings.Join(show.ConfigSections(), "|") + "]", Summary: "the whole plane's screen: its models, keys and reach",
		Run:      refuse("/config opens a screen of the console, which is `squad` with no arguments; in a script, use `squad config`"),
		Complete: command.OneOf(show.ConfigSections()...),
	}, {
		Name: "quit", Summary: "close the console; the agents carry on",
		Run: refuse("/quit closes a console or a chat, and this is neither"),
	}}
}

func refuse(why string) func(context.Context, command.Call) (string, error) {
	return func(context.Context, command.Call) (string, error) { return "", fault.Precondition.New("%s", why) }
}
