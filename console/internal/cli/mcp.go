package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/squadplane/squad/console/internal/oauth"
	"github.com/squadplane/squad/console/internal/sanitize"
	"github.com/squadplane/squad/console/internal/tty"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

func mcpCommands() []*command {
	return []*command{{
		name: "mcp", args: "ls|import|login", summary: "Keep the shelf of MCP servers",
		detail: "squad do /mcp adds one server, gives it to an agent, logs out and forgets.",
		sub: []*command{
			{name: "ls", summary: "List the servers, as they were last seen", run: runMcpLs},
			{
				name: "import", args: "FILE|-", summary: "Shelve the servers of an mcpServers JSON file", least: 1, most: 1, run: runMcpImport,
				flags: []cli.Flag{option("agent", "give them to the agent `NAME`"), toggle("replace", "replace servers of the same names")},
			},
			{
				name: "login", args: "SERVER [ADDRESS]", summary: "Log in to a server in the browser", least: 1, most: 2, run: runMcpLogin, complete: first(mcpServers),
				detail: "If the browser is on another machine, it ends on a page that does not load. Paste that page's ADDRESS.",
			},
		},
	}}
}

func mcpServers(s *session) (names []string) {
	r, _ := s.plane.ListMcpServers(s.ctx, &pb.ListMcpServersRequest{})
	for _, server := range r.GetServers() {
		names = append(names, server.GetName())
	}
	return names
}

func runMcpLs(s *session) error {
	r, err := s.plane.ListMcpServers(s.ctx, &pb.ListMcpServersRequest{})
	switch {
	case err != nil:
		return err
	case s.json:
		messages(s.out, r.GetServers())
	case len(r.GetServers()) == 0:
		s.err.print("The shelf is empty. Add a server with squad do /mcp add NAME URL.\n")
	default:
		rows := [][]string{{"NAME", "STATE", "HELD BY", "SERVER"}}
		for _, server := range r.GetServers() {
			rows = append(rows, []string{server.GetName(), server.GetSummary(), strings.Join(server.GetHolders(), ", "), server.GetTarget()})
		}
		s.out.table(rows)
	}
	return nil
}

func runMcpImport(s *session) error {
	file, err := readInput(s.arg(0))
	if err != nil {
		return err
	}
	r, err := s.plane.ImportMcpServers(s.ctx, &pb.ImportMcpServersRequest{Json: file, Agent: s.flag.String("agent"), Replace: s.flag.Bool("replace")})
	if err != nil {
		return err
	}
	for _, note := range r.GetNotes() {
		s.err.print(sanitize.Line(note) + "\n")
	}
	s.report(r, "On the shelf: %s.", strings.Join(r.GetNames(), ", "))
	return nil
}

func runMcpLogin(s *session) (err error) {
	var server *pb.McpServer
	if address := s.args[len(s.args)-1]; len(s.args) > 1 || strings.Contains(address, "?") {
		server, err = finishLogin(s, address)
	} else {
		server, err = awaitLogin(s)
	}
	if err == nil {
		s.report(server, "%s", strings.TrimSpace(fmt.Sprintf("%s: %s. %s", server.GetName(), server.GetSummary(), server.GetProblem())))
	}
	return err
}

func finishLogin(s *session, address string) (*pb.McpServer, error) {
	r, err := s.plane.FinishMcpLogin(s.ctx, &pb.FinishMcpLoginRequest{CallbackUrl: address})
	return r.GetServer(), err
}

// awaitLogin takes the browser's return or a pasted address, whichever comes first.
func awaitLogin(s *session) (*pb.McpServer, error) {
	r, err := s.plane.StartMcpLogin(s.ctx, &pb.StartMcpLoginRequest{Name: s.arg(0)})
	if err != nil {
		return nil, err
	}
	page := r.GetLogin()
	callback, err := oauth.Listen(s.plane, page)
	s.err.print("Log in here:\n" + sanitize.Line(page.GetUrl()) + "\n")
	if err != nil {
		s.err.print(s.err.Note("the browser cannot come back to this command: " + err.Error()))
	} else {
		oauth.Open(page)
	}
	ctx, stop := context.WithCancel(s.ctx)
	defer stop()
	var server *pb.McpServer
	ended := make(chan error, 1)
	go func() {
		var err error
		server, err = callback.Wait(ctx)
		ended <- err
		stop()
	}()
	if canAsk() {
		address, err := tty.Line(ctx, "If it ends on a page that does not load, paste its address: ")
		if ctx.Err() == nil {
			if err != nil {
				return nil, &exit{status: 130}
			}
			return finishLogin(s, address)
		}
	} else {
		fmt.Fprintf(os.Stderr, "If it ends on a page that does not load, run: squad mcp login %s 'ADDRESS'\n", page.GetServer())
	}
	if err := <-ended; !errors.Is(err, oauth.ErrOver) {
		return server, err
	}
	checked, err := s.plane.CheckMcpServer(s.ctx, &pb.CheckMcpServerRequest{Name: page.GetServer()})
	if err == nil && !checked.GetServer().GetLoggedIn() {
		err = errors.New("the login lapsed, or was refused; run this again")
	}
	return checked.GetServer(), err
}
