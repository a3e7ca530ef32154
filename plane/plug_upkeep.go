package plane

import (
	"slices"

	"github.com/squadplane/squad/plane/internal/admin/standby"
)

func (w *wiring) plugUpkeep() (err error) {
	if w.hold, err = standby.New(w.dir, w.turns); err != nil {
		return err
	}
	w.status.Held = w.hold.Reason
	w.status.Checks = slices.Insert(w.status.Checks, 0, w.hold.Problem)
	w.services = append(w.services, w.hold)
	return nil
}
