package plane

import (
	"context"

	"github.com/squadplane/squad/plane/internal/core/doctor"
)

// plugDoctor gives the doctor the core's checks. Features add their own.
func (w *wiring) plugDoctor() {
	w.doctor = doctor.New(w.status.Problems)
	w.doctor.Add("store", w.turns.DB.Examine)
	w.doctor.Add("docker", func(ctx context.Context) (string, error) { return "the engine answers", w.boxes.Problem(ctx) })
	w.doctor.Add("keys", w.turns.Secrets.Examine)
	w.doctor.Add("models", w.turns.Models.Examine)
	w.doctor.AddSlow("image", w.boxes.ExamineImages)
	w.services = append(w.services, w.doctor, w.turns.Meter)
}
