package tui

import (
	"time"

	"github.com/squadplane/squad/console/internal/oauth"
	"github.com/squadplane/squad/console/internal/render"
	"github.com/squadplane/squad/console/serve"
)

// servePorts keeps the agents' ports open on this machine for as long as the console runs.
func (c *console) servePorts() {
	err := c.explain(serve.Run(c.ctx, c.plane, "", func(n serve.Notice) {
		c.post(c.ctx, func() { c.announce(n.Text) })
	}))
	if err != nil {
		c.post(c.ctx, func() { c.announce("served ports are not opened: " + err.Error()) })
	}
}

// attendLogins opens the page of each login that begins, and takes the browser's return to the plane.
func (c *console) attendLogins() {
	err := c.explain(oauth.Run(c.ctx, c.plane, func(line string) {
		c.post(c.ctx, func() {
			if c.announce(line); c.browser() != nil {
				c.browser().reload()
			}
		})
	}))
	if err != nil {
		c.post(c.ctx, func() { c.announce("logins are not opened here: " + err.Error()) })
	}
}

// announce shows something that the operator must not miss. It stays on top of the screen until some time
// has passed and a key is pressed.
func (c *console) announce(text string) {
	const most = 20
	c.news = append(c.news[max(len(c.news)-most+1, 0):], text)
	c.announced = time.Now()
}

// drawNews draws the announcements at the top of a, and returns what is under them.
func (c *console) drawNews(a area) area {
	var rows []render.Row
	for _, text := range c.news {
		rows = append(rows, render.Wrap(line(span(render.Accent, "· ")), render.Row{}.Pad(2), render.Accent, text, a.w)...)
	}
	rows = rows[max(len(rows)-a.h/2, 0):]
	a.fill(rows)
	_, rest := a.splitBottom(a.h - len(rows))
	return rest
}

func (c *console) dismissNews() {
	const read = 3 * time.Second
	if time.Since(c.announced) > read {
		c.news = nil
	}
}
