package webhook

import (
	"context"
	"errors"
)

// Examine says where deliveries are received, or why they are not.
func (h *Hooks) Examine(ctx context.Context) (string, error) {
	if err := h.Problem(ctx); err != nil {
		return "", err
	}
	h.binding.Lock()
	defer h.binding.Unlock()
	switch s := h.settings(); {
	case h.server != nil:
		return "listening on " + h.server.bound, nil
	case s.GetListen() != "":
		return "not listening yet", nil
	case len(s.GetHooks()) > 0:
		return "", errors.New("there are hooks, but nothing listens for them; run `squad config set webhooks.listen 127.0.0.1:8787`")
	}
	return "none set up", nil
}
