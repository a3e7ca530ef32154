package tui

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/console/internal/render"
	"github.com/squadplane/squad/proto/show"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// configSections lists the sections of config, in the order of show.ConfigSections.
func (c *console) configSections() []section {
	return []section{c.modelsSection(), c.searchSection(), c.grantsSection(), c.mcpSection(), c.emailSection(), c.hostsSection(), c.keysSection(), c.themeSection()}
}

// openConfig moves the column to config, and inside the section if one is named.
func (c *console) openConfig(name string) bool {
	i := slices.IndexFunc(c.config.sections, func(s *listing) bool { return s.name == strings.ToLower(name) })
	if i < 0 && name != "" {
		return false
	}
	c.config.tab = max(i, 0)
	c.choose(configPlace)
	c.config.inside = i >= 0
	return true
}

// settingKey is the dotted key of an entry of a table of the settings.
func settingKey(table, name string) string { return table + "." + strconv.Quote(name) }

// merge returns the call that removes keys from the settings, and then lays next over them.
func (c *console) merge(next *pb.Settings, unset ...string) request {
	return call(c.plane.UpdateSettings, &pb.UpdateSettingsRequest{Merge: next, Unset: unset})
}

// vacant refuses a name that is already in a table of the settings. Otherwise the merge would keep any
// field of the old entry that the form leaves empty, such as its key or its prices.
func vacant[T proto.Message](ctx context.Context, c *console, table func(*pb.Settings) map[string]T, name string) error {
	settings, err := c.settings(ctx)
	for taken := range table(settings) {
		if strings.EqualFold(taken, name) {
			return fmt.Errorf("the name %s is taken; give another, or remove that one first", taken)
		}
	}
	return err
}

func (c *console) themeSection() section {
	about := map[string]string{
		"auto": "the terminal's own colours", "dark": "for a dark background",
		"light": "for a light background", "mono": "no colour, as with NO_COLOR",
	}
	return section{name: "theme", load: func(ctx context.Context) ([]item, error) {
		settings, err := c.settings(ctx)
		chosen := max(slices.Index(show.Themes(), strings.ToLower(settings.GetConsole().GetTheme())), 0)
		var items []item
		for i, name := range show.Themes() {
			it := item{cells: []string{name, about[name]}, state: "in use", style: render.Green}
			if i != chosen {
				it.state, it.actions = "", []action{{label: "use", run: func() {
					c.change(c.merge(&pb.Settings{Console: &pb.ConsoleSettings{Theme: &name}}))
				}}}
			}
			items = append(items, it)
		}
		return items, err
	}}
}
