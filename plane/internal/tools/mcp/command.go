package mcp

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/google/shlex"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/redact"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/secret"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

var errAddUsage = fault.Invalid.New(`write /mcp add NAME URL [key=SECRET] [transport=sse], /mcp add NAME [VARIABLE=value…] COMMAND ARGS…, or /mcp add {"mcpServers": …}`)

// command returns /mcp.
func (s *shelf) command() command.Command {
	return command.Command{
		Name: "mcp", Usage: "[name|add …|login …|logout …|drop …|forget …]", Summary: "the MCP servers it has, and the shelf to add from",
		Run: s.run, Complete: s.complete, Mask: mask,
		Ask: command.Ask{
			May:     "NAME takes a server off the shelf; add NAME URL, add NAME COMMAND ARGS…, login NAME, drop NAME. New tools arrive with your next turn",
			Effects: s.effects,
		},
	}
}

func (s *shelf) run(ctx context.Context, c command.Call) (string, error) {
	switch verb, name := c.Arg(0), c.Arg(1); {
	case verb == "":
		return s.overview(c.Agent), nil
	case verb == "add":
		return s.add(ctx, c)
	case verb == "login" && pasted(c):
		server, err := s.finishLogin(ctx, c.Rest)
		return fmt.Sprintf("Logged in to %s, for every agent that holds it.\n%s", server.GetName(), report(server)), err
	case len(c.Args) == 1 && !slices.Contains(verbs, verb):
		server, err := s.take(ctx, c.Agent, verb)
		return fmt.Sprintf("%s has %s (%s).\n%s", c.Agent, verb, server.GetTarget(), report(server)), err
	case len(c.Args) != 2:
	case verb == "login":
		return s.invite(ctx, c.Agent, name)
	case verb == "logout":
		return fmt.Sprintf("Logged out of %s, for every agent.", name), s.logout(name)
	case verb == "drop":
		return fmt.Sprintf("%s no longer has %s. It stays on the shelf.", c.Agent, name), s.drop(c.Agent, name)
	case verb == "forget":
		return name + " is off the shelf, and no agent has it.", s.forget(name)
	}
	return "", command.ErrUsage
}

func pasted(c command.Call) bool { return strings.ContainsAny(c.Rest, "?=") }

// addsFile reports whether a JSON file of servers follows add.
func addsFile(c command.Call) bool { return strings.HasPrefix(c.Arg(1), "{") }

func (s *shelf) overview(agent string) string {
	var rows []string
	for _, server := range s.list(agent) {
		place := "on the shelf"
		if s.has(agent, server.GetName()) {
			place = "held"
		}
		rows = append(rows, strings.Join([]string{server.GetName(), place, server.GetSummary(), text.Line(server.GetTarget(), 80)}, "\t"))
	}
	if len(rows) == 0 {
		return "The shelf is empty. Add a server with /mcp add NAME URL, or /mcp add NAME COMMAND ARGS…"
	}
	return command.Columns(rows) + "\n/mcp NAME gives " + agent + " a server, and shows its tools or what is wrong."
}

// report gives a server's problem, or its tools.
func report(server *squadv1.McpServer) string {
	if server.GetProblem() != "" {
		return server.GetProblem()
	}
	const most = 100
	rows := []string{server.GetSummary()}
	for _, t := range server.GetTools()[:min(most, len(server.GetTools()))] {
		rows = append(rows, strings.Join([]string{t.GetName(), t.GetLevel(), t.GetPurpose()}, "\t"))
	}
	if len(server.GetTools()) > most {
		rows = append(rows, "/tools lists the rest.")
	}
	for _, aside := range server.GetSetAside() {
		rows = append(rows, "set aside "+aside)
	}
	return command.Columns(rows)
}

// parseAdd reads the words after add.
func parseAdd(c command.Call) (string, *squadv1.McpServerSettings, error) {
	words, err := shlex.Split(c.Rest)
	if err != nil || len(words) < 3 {
		return "", nil, errAddUsage
	}
	name, def := strings.ToLower(words[1]), &squadv1.McpServerSettings{}
	words = words[2:]
	if address := strings.Trim(words[0], "<>"); strings.Contains(address, "://") && !variable.MatchString(strings.Split(address, "=")[0]) {
		def.Url = &address
		for _, word := range words[1:] {
			switch option, value, _ := strings.Cut(word, "="); strings.ToLower(option) {
			case "key":
				def.Key = &value
			case "transport":
				def.Transport = &value
			default:
				return "", nil, errAddUsage
			}
		}
		return name, def, nil
	}
	def.Env = map[string]string{}
	for i, word := range words {
		if key, value, paired := strings.Cut(word, "="); paired {
			def.Env[key] = value
		} else if word != "--" {
			def.Command, def.Args = &word, words[i+1:]
			return name, def, nil
		}
	}
	return "", nil, errAddUsage
}

func (s *shelf) add(ctx context.Context, c command.Call) (string, error) {
	if addsFile(c) {
		names, notes, err := s.importFile([]byte(c.AfterVerb()), c.Agent, false)
		return strings.Join(append([]string{fmt.Sprintf("On the shelf, and %s has: %s.", c.Agent, strings.Join(names, ", "))}, notes...), "\n"), err
	}
	name, def, err := parseAdd(c)
	if err != nil {
		return "", err
	}
	if key := def.GetKey(); key != "" {
		if !secret.IsName(key) {
			return "", fault.Invalid.New("key= takes the name of a secret, in capitals, like key=DOCS_TOKEN; you will be asked for its value")
		}
		if s.Secrets.Source(key) == squadv1.SecretSource_SECRET_SOURCE_UNSPECIFIED {
			return "", &command.NeedSecret{Name: key, Why: fmt.Sprintf("%s is the token to send to %s.", key, target(def))}
		}
	}
	if c.Asked {
		def.AddedBy = &c.Agent
		if c.Approved {
			def.Approved = new(true)
		}
	}
	notes, err := s.shelve(map[string]*squadv1.McpServerSettings{name: def}, c.Agent, false)
	if err != nil {
		return "", err
	}
	server, err := s.inspect(ctx, c.Agent, name)
	said := slices.Concat([]string{fmt.Sprintf("%q is on the shelf, and %s has it.", name, c.Agent)}, notes, []string{report(server)})
	return strings.Join(said, "\n"), err
}

func (s *shelf) invite(ctx context.Context, agent, name string) (string, error) {
	if !s.has(agent, name) {
		agent = ""
	}
	page, err := s.startLogin(ctx, agent, name)
	if err != nil {
		return "", err
	}
	now := s.Settings.Current()
	said := fmt.Sprintf("Log in to %s here. An open console takes you there by itself, as does `squad mcp login %s`:\n%s\n"+
		"If the browser ends on a page that does not load, paste that page's address: /mcp login ADDRESS", target(now.GetMcp()[name]), name, page.GetUrl())
	if who := agentsWith(now, name); len(who) > 0 {
		said += "\nThese agents will act as that account: " + strings.Join(who, ", ")
	}
	return said, nil
}

// mask hides whatever in a line may be a credential, and leaves the rest for the log and the card.
// In an ask it also hides a secret's name, because a refused ask is offered to the operator to
// type.
func mask(c command.Call) string {
	if len(c.Args) == 0 {
		return ""
	}
	if strings.Contains(c.Rest, `"mcpServers"`) || addsFile(c) || c.Arg(0) != "add" && (pasted(c) || len(c.Args) > 2) {
		return strings.TrimPrefix(verbOf(c)+" "+redact.Mark, " ")
	}
	words, err := shlex.Split(c.Rest)
	if err != nil {
		return verbOf(c) + " " + redact.Mark
	}
	clean, _ := withoutSecrets(&squadv1.McpServerSettings{Args: words})
	hidden := false
	for i, word := range words {
		option, value, _ := strings.Cut(word, "=")
		if redact.URL(word) != word {
			words[i], hidden = redact.Mark, true
		} else if clean.GetArgs()[i] != word && (option != "key" || !secret.IsName(value) || c.Asked) {
			words[i], hidden = strings.Replace(clean.GetArgs()[i], placeholder, redact.Mark, 1), true
		}
	}
	if hidden {
		return strings.Join(words, " ")
	}
	return c.Rest
}

func verbOf(c command.Call) string {
	if slices.Contains(verbs, c.Arg(0)) {
		return c.Arg(0)
	}
	return ""
}

func (s *shelf) complete(c command.Call) (list []*squadv1.Completion) {
	if len(c.Args) > 1 || len(c.Args) == 1 && (verbOf(c) == "" || c.Arg(0) == "add") {
		return nil
	}
	for _, server := range s.list(c.Agent) {
		unfit := map[string]bool{"drop": !s.has(c.Agent, server.GetName()), "logout": !server.GetLoggedIn(), "login": server.GetSettings().GetUrl() == ""}
		if !unfit[c.Arg(0)] {
			list = append(list, &squadv1.Completion{Word: server.GetName(), Note: server.GetSummary()})
		}
	}
	if len(c.Args) == 0 {
		list = append(list, command.Words(verbs...)...)
	}
	return list
}
