package plane

import (
	"github.com/squadplane/squad/plane/internal/admin/backup"
	"github.com/squadplane/squad/plane/internal/workspace/checkpoint"
)

func (w *wiring) plugBackup() error {
	backups := backup.New(w.turns.Deps, w.boxes, w.dir, []string{checkpoint.Folder}, func() { w.restart() })
	w.services, w.loops = append(w.services, backups), append(w.loops, backups.Tidy)
	return nil
}
