package telegram

import (
	"context"
	"errors"
	"fmt"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/command"
)

const pairingMark = "\nTo pair"

// command returns /telegram.
func (t *telegram) command() command.Command {
	return command.Command{
		Name: "telegram", Usage: "[token|TOKEN|pair|off]", Summary: "the Telegram bot it answers on, and how to pair with it",
		Secret: true, Run: t.run,
		Logged:   command.Until(pairingMark, "\nA pairing link was shown."),
		Complete: command.OneOf("token", "pair", "off"),
	}
}

func (t *telegram) run(ctx context.Context, c command.Call) (_ string, err error) {
	switch word := c.Arg(0); {
	case len(c.Args) > 1:
		return "", command.ErrUsage
	case word == "off":
		return c.Agent + " has no bot now, and its token is forgotten.", t.disconnect(c.Agent)
	case word == "token":
		err = t.connectStored(ctx, c.Agent)
	case word != "" && word != "pair":
		err = t.connect(ctx, c.Agent, c.Rest)
	}
	if err != nil {
		return "", err
	}
	about, err := t.info(c.Agent)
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
	address, phrase, err := t.newPhrase(c.Agent)
	return said + pairingMark + ", open " + address + " or send the bot this phrase: " + phrase + "\nIt works once, within a day. Whoever uses it is the operator.", err
}

// connectStored connects with the stored token, and has the client ask for one if there is none. A
// token that is refused is not kept.
func (t *telegram) connectStored(ctx context.Context, name string) error {
	token, err := t.Secrets.Get(secretName(name))
	if err != nil {
		return &command.NeedSecret{Name: secretName(name), Why: "It needs the bot's token, which @BotFather gives."}
	}
	if err = t.connect(ctx, name, token); errors.Is(err, fault.Invalid) || errors.Is(err, fault.Exists) {
		err = errors.Join(err, t.Secrets.Forget(secretName(name)))
	}
	return err
}
