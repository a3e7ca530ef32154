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

// The effects that an ask can have.
var (
	harmless = policy.Effects{}
	adjusts  = policy.Effects{Adjusts: true}
	widens   = policy.Effects{Adjusts: true, Least: policy.Confirm}
)

// effects says what an agent's /mcp ask would do. One that opens a new way out of the sandbox needs
// a card.
func (s *shelf) effects(c command.Call) (policy.Effects, error) {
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
	conn, err := s.latest(c.Arg(0))
	if err != nil || s.has(c.Agent, conn.server) {
		return harmless, nil // running it changes nothing
	}
	// The login may come later, so a server that wants one counts as having it.
	account := s.tokens.has(conn.server) || len(secretsOf(conn.def)) > 0 || len(conn.def.GetHeaders()) > 0 ||
		strings.Contains(conn.def.GetUrl(), "?") || conn.view().state == squadv1.McpState_MCP_STATE_NEEDS_LOGIN
	if account || conn.def.GetCommand() != "" || conn.def.GetApproved() {
		return widens, nil
	}
	return adjusts, nil
}

func (s *shelf) effectsOfAdd(c command.Call) (policy.Effects, error) {
	if addsFile(c) {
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
		// A command server runs even after /exec off, and puts its words in every later prompt.
		return widens, nil
	}
	if u, err := url.Parse(def.GetUrl()); err == nil {
		if _, err := s.Grants.Match(c.Agent, http.MethodPost, u); err != nil {
			return widens, nil
		}
	}
	return adjusts, nil
}

func (s *shelf) checkLogin(c command.Call) error {
	conn, err := s.latest(c.Arg(1))
	switch {
	case pasted(c):
		return errors.New("only the operator can finish a login")
	case err != nil:
		return nil // running it says which there are
	case !s.has(c.Agent, conn.server):
		return fmt.Errorf("it does not hold %s", conn.server)
	case s.tokens.has(conn.server) && conn.view().state != squadv1.McpState_MCP_STATE_NEEDS_LOGIN:
		return fmt.Errorf("%s is logged in to already", conn.server)
	}
	return nil
}
