package outlook

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/core/command"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const loginMark = "To log in"

// Command returns /outlook.
func (o *Outlook) Command() command.Command {
	return command.Command{
		Name: "outlook", Usage: "[login|give|off]", Summary: "the Microsoft account whose mail and calendar it has", Run: o.run,
		// Whoever enters the code chooses the account.
		Logged: command.Until(loginMark, "A login code was shown."),
		Complete: func(c command.Call) []*squadv1.Completion {
			if len(c.Args) > 0 {
				return nil
			}
			return command.Words("login", "give", "off")
		},
	}
}

func (o *Outlook) run(ctx context.Context, c command.Call) (_ string, err error) {
	switch word := strings.ToLower(strings.TrimSpace(c.Rest)); word {
	case "":
	case "login":
		err = o.Login(ctx, c.Agent)
	case "give":
		err = o.Give(c.Agent)
	case "off":
		return "The Outlook login is forgotten.", o.Logout()
	default:
		err = command.ErrUsage
	}
	if err != nil {
		return "", err
	}
	var lines []string
	about := o.Get()
	switch {
	case about.GetAgent() == c.Agent:
		lines = append(lines, fmt.Sprintf("%s has the mail and calendar of %s.", c.Agent, about.GetAccount()))
	case about.GetAccount() != "":
		lines = append(lines, fmt.Sprintf("%s has %s; `/outlook give` moves it to %s.", cmp.Or(about.GetAgent(), "No agent"), about.GetAccount(), c.Agent))
	case about.GetLoginCode() == "":
		lines = append(lines, "Nobody is logged in to Outlook; `/outlook login` begins.")
	}
	if about.GetProblem() != "" {
		lines = append(lines, "Problem: "+about.GetProblem())
	}
	if about.GetLoginCode() != "" {
		lines = append(lines, fmt.Sprintf("%s, open %s and enter %s. The feed says when it is done.", loginMark, about.GetLoginUrl(), about.GetLoginCode()))
	}
	return strings.Join(lines, "\n"), nil
}

// Register serves OutlookService.
func (o *Outlook) Register(g *grpc.Server) { squadv1.RegisterOutlookServiceServer(g, service{o: o}) }

type service struct {
	squadv1.UnimplementedOutlookServiceServer
	o *Outlook
}

func (s service) GetOutlook(context.Context, *squadv1.GetOutlookRequest) (*squadv1.GetOutlookResponse, error) {
	return &squadv1.GetOutlookResponse{Outlook: s.o.Get()}, nil
}

func (s service) LoginOutlook(ctx context.Context, req *squadv1.LoginOutlookRequest) (*squadv1.LoginOutlookResponse, error) {
	name, err := s.o.Agents.Resolve(req.GetAgent())
	if err == nil {
		err = s.o.Login(ctx, name)
	}
	return &squadv1.LoginOutlookResponse{Outlook: s.o.Get()}, err
}

func (s service) GiveOutlook(_ context.Context, req *squadv1.GiveOutlookRequest) (*squadv1.GiveOutlookResponse, error) {
	name, err := s.o.Agents.Resolve(req.GetAgent())
	if err == nil {
		err = s.o.Give(name)
	}
	return &squadv1.GiveOutlookResponse{}, err
}

func (s service) LogoutOutlook(context.Context, *squadv1.LogoutOutlookRequest) (*squadv1.LogoutOutlookResponse, error) {
	return &squadv1.LogoutOutlookResponse{}, s.o.Logout()
}
