package mcp

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/policy"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

var (
	harmless = policy.Effects{}
	adjusts  = policy.Effects{Adjusts: true}
	widens   = policy.Effects{Adjusts: true, Least: policy.Confirm}
)

// effects says what an agent's ask would do. Nothing may give it a way out that the operator has not.
func (s *Shelf) effects(c command.Call) (policy.Effects, error) {
	switch verb := c.Arg(0); verb {
	case "":
		return harmless, nil
	case "drop":
		return adjusts, nil
	case "logout", "forget":
		return harmless, fmt.Errorf("/mcp %s stays with the operator", verb)
	case "add":
		return s.effectsOfAdd(c)
	case "login":
		return adjusts, s.checkLogin(c)
	}
	l, err := s.latest(c.Arg(0))
	if err != nil || s.holds(c.Agent, l.server) {
		return harmless, nil // running it changes nothing
	}
	// The login may come later, so a server that wants one counts as having it.
	account := s.tokens.has(l.server) || len(secretsOf(l.def)) > 0 || len(l.def.GetHeaders()) > 0 ||
		strings.Contains(l.def.GetUrl(), "?") || l.view().state == squadv1.McpState_MCP_STATE_NEEDS_LOGIN
	if account || l.def.GetCommand() != "" || l.def.GetApproved() {
		return widens, nil
	}
	return adjusts, nil
}

func (s *Shelf) effectsOfAdd(c command.Call) (policy.Effects, error) {
	if _, ok := file(c); ok {
		return harmless, errors.New("an ask adds one server, as /mcp add NAME URL")
	}
	name, def, err := parseAdd(c)
	switch {
	case err != nil:
		return harmless, nil // running it gives the usage
	case def.Key != nil || mask(c) != c.Rest:
		return harmless, errors.New("an ask cannot name or hold a secret")
	case s.Settings.Current().GetMcp()[name] != nil:
		return harmless, fmt.Errorf("%s is on the shelf already, and an ask cannot replace it", name)
	case def.GetCommand() != "":
		// It would run whatever /exec says, and write in every later prompt.
		return widens, nil
	}
	if u, err := url.Parse(def.GetUrl()); err == nil {
		if _, err := s.Grants.Match(c.Agent, http.MethodPost, u); err != nil {
			return widens, nil
		}
	}
	return adjusts, nil
}

func (s *Shelf) checkLogin(c command.Call) error {
	l, err := s.latest(c.Arg(1))
	switch {
	case pasted(c):
		return errors.New("only the operator can finish a login")
	case err != nil:
		return nil // running it says which there are
	case !s.holds(c.Agent, l.server):
		return fmt.Errorf("it does not hold %s", l.server)
	case s.tokens.has(l.server) && l.view().state != squadv1.McpState_MCP_STATE_NEEDS_LOGIN:
		return fmt.Errorf("%s is logged in to already", l.server)
	}
	return nil
}
