package tui

import (
	"cmp"
	"context"
	"strings"

	"github.com/squadplane/squad/console/internal/render"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// firstName is what return alone calls a plane's first agent.
const firstName = "scout"

// newAgent is the row that makes an agent.
type newAgent struct {
	pane
	c *console
}

func (c *console) newAgentView() *newAgent {
	v := &newAgent{c: c}
	v.reset()
	return v
}

func (v *newAgent) reset() {
	var made *pb.Agent
	v.put(&form{
		standing: true, verb: "create",
		fields: []field{{label: "name"}},
		submit: func(ctx context.Context, a answers) error {
			name := cmp.Or(strings.Join(strings.Fields(a["name"]), "-"), firstName)
			resp, err := v.c.plane.CreateAgent(ctx, &pb.CreateAgentRequest{Name: name})
			made = resp.GetAgent()
			return err
		},
		done: func() {
			v.reset()
			// The watch may not have told of it yet.
			if v.c.roster.agents[made.GetName()] == nil {
				v.c.roster.apply(&pb.WatchAgentsResponse{Agents: []*pb.Agent{made}})
			}
			if v.c.view == v {
				v.c.choose(made.GetName())
			}
		},
	})
}

func (v *newAgent) open(context.Context) { v.form.field().optional = len(v.c.roster.names) == 0 }

func (v *newAgent) draw(a area) {
	a = a.header(line(span(render.Bold, "new agent")), nil)
	a = v.c.drawForm(a)
	how := "Give it a name, like reviewer or build-2."
	if len(v.c.roster.names) == 0 {
		how = "Give it a name, or press return to call it " + firstName + "."
	}
	a.paragraph(render.None, "An agent gets a container of its own, with no network and no secrets, and keeps its files and its conversation until you delete it.\n\n"+how)
}
