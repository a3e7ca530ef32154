package webhook

import (
	"context"
	"errors"
)

// healthCheck says where deliveries are received, or why they are not.
func (h *webhooks) healthCheck(ctx context.Context) (string, error) {
	if err := h.rebind(ctx); err != nil {
		return "", err
	}
	switch s, bound := h.settings(), h.bound(); {
	case bound != "":
		return "listening on " + bound, nil
	case s.GetListen() != "":
		return "not listening yet", nil
	case len(s.GetHooks()) > 0:
		return "", errors.New("there are hooks, but nothing listens for them; run `squad config set webhooks.listen 127.0.0.1:8787`")
	}
	return "none set up", nil
}
