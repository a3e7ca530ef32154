package turn

// standby is why no turn may be taken, and the agents that would have taken one.
type standby struct {
	why     error
	waiting map[string]bool
}

// StandBy keeps every turn from being taken until Release, and has the socket refuse messages with
// why. Call it before Start.
func (r *Runner) StandBy(why error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.standby = standby{why: why, waiting: map[string]bool{}}
}

// Release ends the standby, and starts the turns that waited.
func (r *Runner) Release() {
	r.mu.Lock()
	waiting := r.standby.waiting
	r.standby = standby{}
	r.mu.Unlock()
	for name := range waiting {
		r.kick(name)
	}
}

func (r *Runner) standbyError() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.standby.why
}
