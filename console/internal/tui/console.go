// Package tui is the console: every agent, its turns and its logs on one screen.
//
// All state belongs to tview's event loop. Streams and calls run beside it and post their outcomes
// to it in order. Each frame is painted cell by cell from rows of styled spans, so outside text is
// never read as markup, and only what is on screen is laid out.
//
// A feature adds a section to configSections, a place to places, or a row to keyTable.
package tui

import (
	"context"
	"fmt"
	"time"

	"github.com/gdamore/tcell/v2"
	"github.com/rivo/tview"

	"github.com/squadplane/squad/console/internal/client"
	"github.com/squadplane/squad/console/internal/render"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// view is what the pane shows for a row of the column.
type view interface {
	// open starts its watches, which last until ctx ends.
	open(ctx context.Context)
	draw(a area)
	shared() *pane
}

// pane is what every view has.
type pane struct {
	// form is the question being asked here, if there is one.
	form *form
}

func (p *pane) shared() *pane { return p }

// place is a row of the column that is not an agent. Its name cannot be an agent's.
type place struct {
	name, label string
	view        view
}

const (
	newAgentPlace = "+"
	configPlace   = ":config"
)

// places lists the rows under the agents.
func (c *console) places() []place {
	return []place{
		{newAgentPlace, "+ new agent", c.newAgentView()},
		{":logs", "logs", &logs{c: c}},
		{":schedules", "schedules", c.newBrowser("schedules", c.schedulesSection())},
		{configPlace, "config", c.config},
	}
}

type console struct {
	*tview.Box
	ctx    context.Context
	plane  *client.Client
	app    *tview.Application
	canvas canvas
	keys   []binding

	changes   chan func()
	timer     *time.Timer
	nextFrame time.Duration

	roster roster
	chats  map[string]*chat
	// recent lists the chats whose conversations are kept in memory, the latest last.
	recent []*chat
	fixed  []place
	config *browser

	// at names the row of the column that is chosen, and view is what it shows.
	at    string
	view  view
	leave context.CancelFunc
	// column is the first agent drawn, and spots what a click on each screen row chooses.
	column, columnWidth int
	spots               map[int]string

	lost      bool
	flash     flash
	news      []string
	announced time.Time
	drag      drag
	failure   error
}

func newConsole(ctx context.Context, plane *client.Client, screen tcell.Screen) *console {
	c := &console{
		Box: tview.NewBox(), ctx: ctx, plane: plane, app: tview.NewApplication(), keys: keyTable(),
		canvas: canvas{screen: screen, theme: render.ThemeNamed("")}, changes: make(chan func(), backlog),
		chats: map[string]*chat{}, leave: func() {},
	}
	c.config = c.newBrowser("config", c.configSections()...)
	c.fixed = c.places()
	c.timer = time.AfterFunc(time.Hour, func() { c.post(ctx, func() {}) })
	return c
}

// Run takes over a screen that has not been started, until the operator quits or ctx ends.
func Run(ctx context.Context, plane *client.Client, screen tcell.Screen) error {
	if err := screen.Init(); err != nil {
		return fmt.Errorf("taking over the terminal: %w", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c := newConsole(ctx, plane, screen)
	screen.EnableMouse(tcell.MouseDragEvents)
	screen.EnablePaste()
	c.app.EnablePaste(true).SetScreen(&terminal{Screen: screen}).SetRoot(c, true)
	c.app.SetInputCapture(func(key *tcell.EventKey) *tcell.EventKey {
		c.press(key)
		return nil
	})
	defer c.timer.Stop()

	go c.pump()
	c.spawn(c.watchAgents)
	c.spawn(c.watchSettings)
	c.spawn(c.servePorts)
	c.spawn(c.attendLogins)
	defer context.AfterFunc(ctx, func() { c.app.QueueUpdate(c.quit) })()
	if err := c.app.Run(); err != nil {
		return err
	}
	return c.failure
}

func (c *console) quit() { c.app.Stop() }

func (c *console) watchAgents() {
	err := c.plane.FollowAgents(c.ctx, func(batch *pb.WatchAgentsResponse) {
		c.post(c.ctx, func() { c.takeAgents(batch) })
	}, func() { c.post(c.ctx, func() { c.lost = true }) })
	c.post(c.ctx, func() {
		c.failure = err
		c.quit()
	})
}

// watchSettings keeps the theme, and config if it is on screen, in step with the plane.
func (c *console) watchSettings() {
	// It fails only as watchAgents does, which says so.
	_ = client.Follow(c.ctx, c.plane.WatchSettings, func(now *pb.WatchSettingsResponse) {
		c.post(c.ctx, func() {
			c.canvas.theme = render.ThemeNamed(now.GetSettings().GetConsole().GetTheme())
			if c.browser() == c.config && len(c.config.stack) == 0 {
				c.config.refresh()
			}
		})
	})
}

func (c *console) settings(ctx context.Context) (*pb.Settings, error) {
	resp, err := c.plane.GetSettings(ctx, &pb.GetSettingsRequest{})
	return resp.GetSettings(), err
}

func (c *console) takeAgents(batch *pb.WatchAgentsResponse) {
	was, gone, cards := c.index(), false, c.roster.agents[c.at].GetPendingApprovals()
	c.lost = false
	c.roster.apply(batch)
	for name, ch := range c.chats {
		// A name can be reused, and the new agent must inherit nothing from the old one.
		if a := c.roster.agents[name]; a == nil || !a.GetCreated().AsTime().Equal(ch.created) {
			gone = gone || name == c.at
			ch.close()
		}
	}
	switch {
	case c.view == nil:
		c.begin()
	case gone:
		c.notify(render.Dim, c.at+" is deleted")
		c.choose(c.rowName(max(min(was, len(c.roster.names)-1), 0)))
	case c.chat() != nil && c.roster.agents[c.at].GetPendingApprovals() != cards:
		c.chat().loadCards()
	}
}

// begin chooses where the console opens: on the first agent, or on config if there is no usable model.
func (c *console) begin() {
	for _, a := range c.roster.agents {
		if a.GetModel() != "" {
			c.choose(c.rowName(0))
			return
		}
	}
	c.thinking(func(can bool) {
		if c.view != nil {
			return
		}
		if can {
			c.choose(c.rowName(0))
		} else {
			c.openConfig("models")
			c.config.welcoming = true
		}
	})
}

// welcome moves a new user on from config, once there is a usable model.
func (c *console) welcome() {
	c.thinking(func(can bool) {
		if can && c.config.welcoming && c.at == configPlace && c.config.form == nil {
			c.config.welcoming = false
			c.choose(c.rowName(0))
		}
	})
}

func (c *console) thinking(then func(can bool)) {
	fetch(c, func(ctx context.Context) (*pb.ListModelsResponse, error) {
		return c.plane.ListModels(ctx, &pb.ListModelsRequest{})
	}, func(list *pb.ListModelsResponse, _ error) { then(canThink(list.GetModels())) })
}

// chat returns the conversation on screen, if it is one.
func (c *console) chat() *chat {
	ch, _ := c.view.(*chat)
	return ch
}

// flash is a line in the hint row, until the next key or its time is up.
type flash struct {
	text  string
	style render.Style
	until time.Time
}

func (c *console) notify(t render.Style, text string) {
	c.flash = flash{text, t, time.Now().Add(4 * time.Second)}
}
