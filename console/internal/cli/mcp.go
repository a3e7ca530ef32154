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

func mcpCommand() *command {
	return &command{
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
	}
}

func mcpServers(s *session) []string {
	r, _ := s.plane.ListMcpServers(s.ctx, &pb.ListMcpServersRequest{})
	return each(r.GetServers(), (*pb.McpServer).GetName)
}

func runMcpLs(s *session) error {
	const none = "The shelf is empty. Add a server with squad do /mcp add NAME URL."
	r, err := s.plane.ListMcpServers(s.ctx, &pb.ListMcpServersRequest{})
	if err == nil {
		list(s, r.GetServers(), none, []string{"NAME", "STATE", "HELD BY", "SERVER"}, func(server *pb.McpServer) []string {
			return []string{server.GetName(), server.GetSummary(), strings.Join(server.GetHolders(), ", "), server.GetTarget()}
		})
	}
	return err
}

func runMcpImport(s *session) error {
	file, err := readInput(s.arg(0))
	if err != nil {
		return err
	}
	r, err := s.plane.ImportMcpServers(s.ctx, &pb.ImportMcpServersRequest{Json: file, Agent: s.flag.String("agent"), Replace: s.flag.Bool("replace")})
	for _, note := range r.GetNotes() {
		s.say(note)
	}
	return s.conclude(err, r, "On the shelf: %s.", strings.Join(r.GetNames(), ", "))
}

func runMcpLogin(s *session) (err error) {
	var server *pb.McpServer
	if address := s.args[len(s.args)-1]; len(s.args) > 1 || strings.Contains(address, "?") {
		server, err = finishLogin(s, address)
	} else {
		server, err = awaitLogin(s)
	}
	return s.conclude(err, server, "%s", strings.TrimSpace(fmt.Sprintf("%s: %s. %s", server.GetName(), server.GetSummary(), server.GetProblem())))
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
