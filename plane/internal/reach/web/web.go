// Package web lets agents read pages and search, from the plane. It has no bucket: what may be read
// beyond the grants follows from the conversation's log.
package web

import (
	"errors"
	"fmt"
	"time"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/dialer"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/spend"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/loop/turn"
	"github.com/squadplane/squad/plane/internal/reach/grant"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	usualTimeout                = 30 * time.Second
	usualBytes                  = 2 << 20
	leastMaxBytes, mostMaxBytes = 1 << 10, 32 << 20
	userAgent                   = "squad"
)

type web struct {
	db      *store.DB
	cfg     *settings.Store
	meter   *spend.Meter
	grants  *grant.Grants
	network *dialer.Network
}

// Plug gives agents fetch_url and web_search, as the settings say, and has those settings checked.
func Plug(deps turn.Deps, grants *grant.Grants, network *dialer.Network) {
	w := &web{db: deps.DB, cfg: deps.Settings, meter: deps.Meter, grants: grants, network: network}
	w.cfg.Check(func(next *squadv1.Settings) error {
		_, webErr := limitsOf(next.GetWeb())
		_, searchErr := engineOf(next.GetSearch())
		return errors.Join(webErr, searchErr)
	})
	deps.Secrets.InUse(func() []string {
		if e := w.engine(); e != nil && e.key != "" {
			return []string{e.key}
		}
		return nil
	})
	fetch, search := w.fetchTool(), w.searchTool()
	deps.Gate.AddSource(func(string) (tools []*tool.Tool) {
		if s := w.cfg.Current().GetWeb(); s == nil || s.Enabled == nil || s.GetEnabled() {
			tools = append(tools, fetch)
		}
		if w.engine() != nil {
			tools = append(tools, search)
		}
		return tools
	}, fetch, search)
}

// limits bound one fetch.
type limits struct {
	timeout time.Duration
	bytes   int
}

func limitsOf(s *squadv1.WebSettings) (l limits, err error) {
	l.bytes = usualBytes
	if s != nil && s.MaxBytes != nil {
		if s.GetMaxBytes() < leastMaxBytes || s.GetMaxBytes() > mostMaxBytes {
			return l, fmt.Errorf("web.max_bytes must be from %d to %d, not %d", leastMaxBytes, mostMaxBytes, s.GetMaxBytes())
		}
		l.bytes = int(s.GetMaxBytes())
	}
	l.timeout, err = settings.Duration("web.timeout", s.GetTimeout(), usualTimeout)
	return l, err
}

func (w *web) limits() limits {
	l, _ := limitsOf(w.cfg.Current().GetWeb()) // checked when they were set
	return l
}

// engine returns nil if no search service is set.
func (w *web) engine() *engine {
	e, _ := engineOf(w.cfg.Current().GetSearch()) // checked when it was set
	return e
}
