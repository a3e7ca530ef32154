package turn

// hold is why no turn may be taken, and the agents that would have taken one.
type hold struct {
	why     error
	waiting map[string]bool
}

// Hold keeps every turn from being taken until Release, and has the socket refuse messages with why.
// Call it before Start.
func (r *Runner) Hold(why error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hold = hold{why: why, waiting: map[string]bool{}}
}

// Release takes up the turns that Hold kept back.
func (r *Runner) Release() {
	r.mu.Lock()
	waiting := r.hold.waiting
	r.hold = hold{}
	r.mu.Unlock()
	for name := range waiting {
		r.kick(name)
	}
}

func (r *Runner) held() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.hold.why
}
