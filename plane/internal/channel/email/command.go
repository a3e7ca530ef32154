package email

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/command"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const pairingMark = "\nTo pair"

// command returns /email.
func (b *mailbox) command() command.Command {
	return command.Command{
		Name: "email", Usage: "[address|password|pair|allow …|deny …|give|take|off]", Summary: "the address it is reached at, and how to connect a mailbox",
		Secret: true, Run: b.run,
		Logged: command.Until(pairingMark, "\nA pairing phrase was shown."),
		Complete: func(c command.Call) []*squadv1.Completion {
			switch {
			case len(c.Args) == 0:
				return command.Words("password", "pair", "allow", "deny", "give", "take", "off")
			case len(c.Args) == 1 && c.Arg(0) == "deny":
				return command.Words(b.settings().GetAllow()...)
			}
			return nil
		},
	}
}

func (b *mailbox) run(ctx context.Context, c command.Call) (_ string, err error) {
	switch word := c.Arg(0); {
	case word == "":
		return b.describe(c.Agent)
	case (word == "allow" || word == "deny") && len(c.Args) > 1:
		return b.setSenders(c.Args[1:], word == "allow")
	case word == "password":
		err = b.newPassword(ctx, c.AfterVerb())
	case strings.Contains(word, "@"):
		err = b.connectTyped(ctx, c.Args)
	case len(c.Args) > 1:
		return "", command.ErrUsage
	case word == "off":
		return "The plane has no mailbox now. Its password and its senders are forgotten.", b.disconnect()
	case word == "take":
		return "No agent has the mail tools for this mailbox now.", b.give("")
	case word == "give":
		if err := b.connected(); err != nil {
			return "", err
		}
		return c.Agent + " alone can search and read the whole mailbox, and asks before it drafts or sends.", b.give(c.Agent)
	case word != "pair":
		return "", command.ErrUsage
	}
	if err != nil {
		return "", err
	}
	said, err := b.describe(c.Agent)
	if err != nil || paired(b.settings()) && c.Arg(0) != "pair" {
		return said, err
	}
	phrase, err := b.newPhrase()
	said = strings.TrimSuffix(said, unpaired)
	return said + pairingMark + ", mail this phrase to " + b.addressOf(c.Agent) + " from another address of yours: " + phrase +
		"\nIt works once, within a day. Whoever uses it is the operator.", err
}

const unpaired = "\nNobody is paired; `/email pair` makes a phrase."

// paired reports whether any address is allowed to instruct.
func paired(set *squadv1.EmailSettings) bool {
	return slices.ContainsFunc(set.GetAllow(), func(entry string) bool {
		sender, _ := senderOf(entry)
		return strings.Contains(sender, "@")
	})
}

func (b *mailbox) describe(name string) (string, error) {
	about, err := b.info()
	if about == nil {
		return "No mailbox is connected. Give one with `/email ADDRESS`, adding imap=HOST[:PORT] smtp=HOST[:PORT] user=NAME if it needs them.", err
	}
	set := about.GetSettings()
	said := fmt.Sprintf("%s is reached at %s, through %s and %s.", name, b.addressOf(name), set.GetImap(), set.GetSmtp())
	for _, line := range [][2]string{
		{"It can't fetch mail just now", about.GetProblem()}, {"Allowed", strings.Join(set.GetAllow(), ", ")}, {"Denied", strings.Join(set.GetDeny(), ", ")},
		{"Mail tools", set.GetAgent()}, {"Dropped", tally(about.GetDropped())},
	} {
		if line[1] != "" {
			said += "\n" + line[0] + ": " + line[1]
		}
	}
	if !paired(set) {
		said += unpaired
	} else if len(receivers(set)) == 0 {
		said += "\nNo sender can be authenticated yet: pair once with `/email pair`, or set email.authserv_ids."
	}
	return said, err
}

func (b *mailbox) setSenders(words []string, allow bool) (string, error) {
	entries := strings.Fields(strings.ReplaceAll(strings.Join(words, " "), ",", " "))
	for _, typed := range entries {
		if _, err := senderOf(typed); err != nil {
			return "", err
		}
	}
	var lines []string
	for _, typed := range entries {
		switch sender, err := b.setSender(typed, allow); {
		case err != nil:
			return "", err
		case !allow:
			lines = append(lines, "Mail from "+sender+" is dropped.")
		case strings.Contains(sender, "@"):
			lines = append(lines, "Mail from "+sender+" instructs every agent, as the operator.")
		default:
			lines = append(lines, "Mail from anyone at "+sender+" is answered, as data.")
		}
	}
	if allow && b.connected() == nil && len(receivers(b.settings())) == 0 {
		lines = append(lines, "That starts once you have paired with `/email pair`, or set email.authserv_ids.")
	}
	return strings.Join(lines, "\n"), nil
}

// connectTyped connects from a typed line, and has the client ask for the password. If the server
// refuses it and no mailbox is connected yet, the password is not kept.
func (b *mailbox) connectTyped(ctx context.Context, words []string) error {
	req := &squadv1.ConnectMailboxRequest{Address: words[0]}
	for _, word := range words[1:] {
		name, value, _ := strings.Cut(word, "=")
		into := map[string]*string{"imap": &req.Imap, "smtp": &req.Smtp, "user": &req.User}[strings.ToLower(name)]
		if into == nil || value == "" {
			return fault.Invalid.New("after the address come only imap=HOST[:PORT], smtp=HOST[:PORT] and user=NAME; the password is asked for")
		}
		*into = value
	}
	err := b.connect(ctx, req)
	if missing, ok := errors.AsType[*noPassword](err); ok {
		return &command.NeedSecret{Name: passwordName, Why: missing.Error()}
	}
	if errors.Is(err, errPassword) && b.connected() != nil {
		err = errors.Join(err, b.Secrets.Forget(passwordName))
	}
	return err
}

// newPassword stores the password that is given. Without one it asks for one, unless the stored one
// works.
func (b *mailbox) newPassword(ctx context.Context, given string) error {
	if err := b.connected(); err != nil {
		return err
	}
	err := b.connect(ctx, &squadv1.ConnectMailboxRequest{Address: b.settings().GetAddress(), Password: given})
	if _, missing := errors.AsType[*noPassword](err); missing {
		return &command.NeedSecret{Name: passwordName, Why: err.Error()}
	} else if given == "" && errors.Is(err, errPassword) {
		return &command.NeedSecret{Name: passwordName, Why: "The server refuses the password that is stored, so it needs a new one."}
	}
	return err
}
