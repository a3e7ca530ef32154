package grant

// CheckTarget says why something can't be opened, or returns nil.
func CheckTarget(target string) error {
	_, err := Opening{Target: target}.wanted()
	return err
}

// standing returns the hosts that the operator approved for the turn that an agent is working on.
// They are open as by /reach, without a key, until it stops working.
func (g *Grants) standing(agent string) (list []*Grant) {
	for _, host := range g.terms(agent).GetApprovedHosts() {
		wanted, _ := Opening{Target: host}.wanted() // checked when the job was saved
		for _, grant := range wanted {
			grant.Name, grant.agents = "this-turn", []string{agent}
			list = append(list, grant)
		}
	}
	return list
}
