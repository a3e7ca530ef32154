// Package web lets agents read pages and search, from the plane. What may be read
// beyond the grants follows from the conversation's log.
package web

import (
	"errors"
	"fmt"
	"time"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/dialer"
	"github.com/squadplane/squad/plane/internal/core/feature"
	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/core/spend"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/reach/grant"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	defaultTimeout              = 30 * time.Second
	defaultBytes                = 2 << 20
	leastMaxBytes, mostMaxBytes = 1 << 10, 32 << 20
	userAgent                   = "squad"
)

// Deps are the parts of the plane that fetching and searching use.
type Deps struct {
	DB       *store.DB
	Settings *settings.Store
	Secrets  *secret.Vault
	Meter    *spend.Meter
	Network  *dialer.Network
	Grants   *grant.Grants
}

type web struct{ Deps }

// New returns fetch_url and web_search, which agents have as the settings say.
func New(deps Deps) feature.Feature {
	w := &web{deps}
	w.Settings.Check(func(next *squadv1.Settings) error {
		_, webErr := limitsOf(next.GetWeb())
		_, searchErr := engineOf(next.GetSearch())
		return errors.Join(webErr, searchErr)
	})
	w.Secrets.InUse(func() []string {
		if e := w.engine(); e != nil && e.key != "" {
			return []string{e.key}
		}
		return nil
	})
	return feature.Feature{Sources: []tool.Source{
		tool.When(func(string) bool {
			s := w.Settings.Current().GetWeb()
			return s == nil || s.Enabled == nil || s.GetEnabled()
		}, w.fetchTool()),
		tool.When(func(string) bool { return w.engine() != nil }, w.searchTool()),
	}}
}

// limits bound one fetch.
type limits struct {
	timeout time.Duration
	bytes   int
}

func limitsOf(s *squadv1.WebSettings) (l limits, err error) {
	l.bytes = defaultBytes
	if s != nil && s.MaxBytes != nil {
		if s.GetMaxBytes() < leastMaxBytes || s.GetMaxBytes() > mostMaxBytes {
			return l, fmt.Errorf("web.max_bytes must be from %d to %d, not %d", leastMaxBytes, mostMaxBytes, s.GetMaxBytes())
		}
		l.bytes = int(s.GetMaxBytes())
	}
	l.timeout, err = settings.Duration("web.timeout", s.GetTimeout(), defaultTimeout)
	return l, err
}

func (w *web) limits() limits {
	l, _ := limitsOf(w.Settings.Current().GetWeb()) // checked when they were set
	return l
}

// engine returns nil if no search service is set.
func (w *web) engine() *engine {
	e, _ := engineOf(w.Settings.Current().GetSearch()) // checked when it was set
	return e
}
