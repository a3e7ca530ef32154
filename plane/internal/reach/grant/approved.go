package grant

import (
	"github.com/squadplane/squad/plane/internal/core/policy"
)

// CheckTarget says why something can't be opened, or returns nil.
func CheckTarget(target string) error {
	_, err := Opening{Target: target}.wanted()
	return err
}

// begin opens the hosts that the operator approved for a turn, as /reach would and without a key,
// for as long as the turn works.
func (g *Grants) begin(t policy.Turn) (end func()) {
	g.tally.begin(t)
	var list []*Grant
	for _, host := range t.Origin.GetTerms().GetApprovedHosts() {
		wanted, _ := Opening{Target: host}.wanted() // the name of an SSH host may be no address
		for _, grant := range wanted {
			grant.Name, grant.agents = "this-turn", []string{t.Agent}
		}
		list = append(list, wanted...)
	}
	g.approved.Store(t.Agent, list)
	return func() { g.approved.Delete(t.Agent) }
}

func (g *Grants) standing(agent string) []*Grant {
	stored, _ := g.approved.Load(agent)
	list, _ := stored.([]*Grant)
	return list
}
