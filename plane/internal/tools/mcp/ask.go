package mcp

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/tool"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// judge says what an agent's ask needs. Nothing may give it a way out that the operator has not.
func (s *Shelf) judge(c command.Call) (tool.Level, error) {
	switch verb := c.Arg(0); verb {
	case "", "drop":
		return tool.Autonomous, nil
	case "logout", "forget":
		return 0, fmt.Errorf("/mcp %s stays with the operator", verb)
	case "add":
		return s.judgeAdd(c)
	case "login":
		return tool.Autonomous, s.judgeLogin(c)
	}
	l, err := s.latest(c.Arg(0))
	if err != nil || s.holds(c.Agent, l.server) {
		return tool.Autonomous, nil // running it changes nothing
	}
	// The login may come later, so a server that wants one counts as having it.
	account := s.tokens.has(l.server) || len(secretsOf(l.def)) > 0 || len(l.def.GetHeaders()) > 0 ||
		strings.Contains(l.def.GetUrl(), "?") || l.view().state == squadv1.McpState_MCP_STATE_NEEDS_LOGIN
	if account || l.def.GetCommand() != "" || l.def.GetApproved() {
		return tool.Confirm, nil
	}
	return tool.Autonomous, nil
}

func (s *Shelf) judgeAdd(c command.Call) (tool.Level, error) {
	if _, ok := file(c); ok {
		return 0, errors.New("an ask adds one server, as /mcp add NAME URL")
	}
	name, def, err := parseAdd(c)
	switch {
	case err != nil:
		return tool.Autonomous, nil // running it gives the usage
	case def.Key != nil || mask(c) != c.Rest:
		return 0, errors.New("an ask cannot name or hold a secret")
	case s.Settings.Current().GetMcp()[name] != nil:
		return 0, fmt.Errorf("%s is on the shelf already, and an ask cannot replace it", name)
	case def.GetCommand() != "":
		// It would run whatever /exec says, and write in every later prompt.
		return tool.Confirm, nil
	}
	if u, err := url.Parse(def.GetUrl()); err == nil {
		if _, err := s.Grants.Match(c.Agent, http.MethodPost, u); err != nil {
			return tool.Confirm, nil
		}
	}
	return tool.Autonomous, nil
}

func (s *Shelf) judgeLogin(c command.Call) error {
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
