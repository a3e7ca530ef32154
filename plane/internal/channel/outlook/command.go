package outlook

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/squadplane/squad/plane/internal/core/command"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const loginMark = "To log in"

// command returns /outlook.
func (o *outlook) command() command.Command {
	return command.Command{
		Name: "outlook", Usage: "[login|give|off]", Summary: "the Microsoft account whose mail and calendar it has", Run: o.run,
		// The code stays out of the log, because whoever enters it chooses the account.
		Logged:   command.Until(loginMark, "A login code was shown."),
		Complete: command.OneOf("login", "give", "off"),
	}
}

func (o *outlook) run(ctx context.Context, c command.Call) (_ string, err error) {
	switch word := strings.ToLower(strings.TrimSpace(c.Rest)); word {
	case "":
	case "login":
		err = o.logIn(ctx, c.Agent)
	case "give":
		err = o.give(c.Agent)
	case "off":
		return "The Outlook login is forgotten.", o.logOut()
	default:
		err = command.ErrUsage
	}
	if err != nil {
		return "", err
	}
	var lines []string
	about := o.info()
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

func (o *outlook) GetOutlook(context.Context, *squadv1.GetOutlookRequest) (*squadv1.GetOutlookResponse, error) {
	return &squadv1.GetOutlookResponse{Outlook: o.info()}, nil
}

func (o *outlook) LoginOutlook(ctx context.Context, req *squadv1.LoginOutlookRequest) (*squadv1.LoginOutlookResponse, error) {
	err := o.logIn(ctx, req.GetAgent())
	return &squadv1.LoginOutlookResponse{Outlook: o.info()}, err
}

func (o *outlook) GiveOutlook(_ context.Context, req *squadv1.GiveOutlookRequest) (*squadv1.GiveOutlookResponse, error) {
	return &squadv1.GiveOutlookResponse{}, o.give(req.GetAgent())
}

func (o *outlook) LogoutOutlook(context.Context, *squadv1.LogoutOutlookRequest) (*squadv1.LogoutOutlookResponse, error) {
	return &squadv1.LogoutOutlookResponse{}, o.logOut()
}
