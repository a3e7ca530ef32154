package sandboxes

import (
	"context"
	"errors"
	"slices"
	"strings"

	"google.golang.org/grpc"

	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/policy"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Command returns /install.
func (in *Installer) Command() command.Command {
	return command.Command{
		Name: "install", Usage: "[[remove] package…]", Summary: "bake Debian packages into its image, list them, or take them out",
		Run: in.run, Complete: in.complete,
		Ask: command.Ask{May: "Debian packages to add, which the operator approves first", Effects: func(c command.Call) (policy.Effects, error) {
			add, _ := packagesOf(c)
			if len(add) == 0 {
				return policy.Effects{}, errors.New("an agent may only ask for packages to be added")
			}
			_, err := in.plan(c.Agent, add, nil)
			return policy.Effects{Adjusts: true, Least: policy.Confirm}, err
		}},
	}
}

func packagesOf(c command.Call) (add, remove []string) {
	words := strings.Fields(strings.ReplaceAll(c.Rest, ",", " "))
	if c.Arg(0) == "remove" {
		return nil, words[1:]
	}
	return words, nil
}

func (in *Installer) run(ctx context.Context, c command.Call) (string, error) {
	add, remove := packagesOf(c)
	if len(c.Args) > 0 && len(add)+len(remove) == 0 {
		return "", command.ErrUsage
	}
	own, err := in.Change(ctx, c.Agent, add, remove)
	answer := c.Agent + " has no packages of its own."
	if len(own) > 0 {
		answer = c.Agent + "'s packages: " + strings.Join(own, " ")
	}
	if shared := in.boxes.cfg.Current().GetSandbox().GetPackages(); len(shared) > 0 {
		answer += "\nEvery agent's: " + strings.Join(shared, " ")
	}
	if len(c.Args) > 0 {
		answer += "\nIts next command runs in this image, with the same home and workspace."
	}
	return answer, err
}

func (in *Installer) complete(c command.Call) []*squadv1.Completion {
	own := slices.Clone(in.boxes.cfg.Agent(c.Agent).GetSandbox().GetPackages())
	switch {
	case c.Arg(0) == "remove":
		return command.Words(slices.DeleteFunc(own, func(name string) bool { return slices.Contains(c.Args, name) })...)
	case len(c.Args) == 0 && len(own) > 0:
		return command.Words("remove")
	}
	return nil
}

// Register serves InstallService.
func (in *Installer) Register(g *grpc.Server) { squadv1.RegisterInstallServiceServer(g, in) }

// InstallPackages implements InstallService.
func (in *Installer) InstallPackages(ctx context.Context, req *squadv1.InstallPackagesRequest) (*squadv1.InstallPackagesResponse, error) {
	name, err := in.boxes.agents.Resolve(req.GetAgent())
	if err != nil {
		return nil, err
	}
	own, err := in.Change(ctx, name, req.GetAdd(), req.GetRemove())
	return &squadv1.InstallPackagesResponse{Packages: own}, err
}
