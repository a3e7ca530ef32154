package telegram

import (
	"context"
	"errors"
	"fmt"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/command"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const pairingMark = "\nTo pair"

// Command returns /telegram.
func (b *Bots) Command() command.Command {
	return command.Command{
		Name: "telegram", Usage: "[token|TOKEN|pair|off]", Summary: "the Telegram bot it answers on, and how to pair with it",
		Secret: true, Run: b.run,
		Logged: command.Until(pairingMark, "\nA pairing link was shown."),
		Complete: func(c command.Call) []*squadv1.Completion {
			if len(c.Args) > 0 {
				return nil
			}
			return command.Words("token", "pair", "off")
		},
	}
}

func (b *Bots) run(ctx context.Context, c command.Call) (_ string, err error) {
	switch word := c.Arg(0); {
	case len(c.Args) > 1:
		return "", command.ErrUsage
	case word == "off":
		return c.Agent + " has no bot now, and its token is forgotten.", b.Disconnect(c.Agent)
	case word == "token":
		err = b.connectStored(ctx, c.Agent)
	case word != "" && word != "pair":
		err = b.Connect(ctx, c.Agent, c.Rest)
	}
	if err != nil {
		return "", err
	}
	about, err := b.Get(c.Agent)
	if about == nil {
		return c.Agent + " has no bot. Make one with @BotFather in Telegram, then give it here with `/telegram token`.", err
	}
	said := fmt.Sprintf("%s answers on @%s.", c.Agent, about.GetUsername())
	if about.GetProblem() != "" {
		said += " It can't listen just now: " + about.GetProblem() + "."
	}
	if about.GetOperator() != "" {
		said += " " + about.GetOperator() + " is paired."
	}
	switch {
	case about.GetOperator() != "" && c.Arg(0) != "pair":
		return said, nil
	case c.Rest == "":
		return said + " Nobody is paired; `/telegram pair` makes a new link.", nil
	}
	link, phrase, err := b.Pair(c.Agent)
	return said + pairingMark + ", open " + link + " or send the bot this phrase: " + phrase + "\nIt works once, within a day. Whoever uses it is the operator.", err
}

// connectStored has the client ask for the token unseen, and keeps no token that does not work.
func (b *Bots) connectStored(ctx context.Context, name string) error {
	token, err := b.Secrets.Get(secretName(name))
	if err != nil {
		return &command.NeedSecret{Name: secretName(name), Why: "It needs the bot's token, which @BotFather gives."}
	}
	if err = b.Connect(ctx, name, token); errors.Is(err, fault.Invalid) || errors.Is(err, fault.Exists) {
		err = errors.Join(err, b.dropToken(name))
	}
	return err
}
