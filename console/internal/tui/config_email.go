package tui

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/squadplane/squad/console/internal/render"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

func (c *console) emailSection() section {
	return section{name: "email", load: func(ctx context.Context) ([]item, error) {
		got, err := c.plane.GetMailbox(ctx, &pb.GetMailboxRequest{})
		box, set := got.GetMailbox(), got.GetMailbox().GetSettings()
		if box == nil {
			return []item{remark("One mailbox serves the plane, and each agent is reached at address+NAME."), adder("mailbox", func() { c.connectMailbox(nil) })}, err
		}
		items := []item{
			remark("Each agent is reached at " + strings.Replace(set.GetAddress(), "@", "+NAME@", 1) + "."),
			c.mailboxItem(box),
			{cells: []string{"mail tools", cmp.Or(set.GetAgent(), "nobody")}, about: "One agent can search and read the whole mailbox, and asks before it drafts or sends.",
				actions: []action{{label: "give", run: func() { c.giveMailbox(set.GetAgent()) }}}},
			heading("Senders"),
		}
		for _, sender := range set.GetAllow() {
			items = append(items, c.senderItem(sender, true))
		}
		for _, sender := range set.GetDeny() {
			items = append(items, c.senderItem(sender, false))
		}
		items = append(items, adder("sender", c.allowSender))
		if len(box.GetDropped()) > 0 {
			items = append(items, heading("Dropped"))
		}
		for _, reason := range slices.Sorted(maps.Keys(box.GetDropped())) {
			items = append(items, remark(fmt.Sprint(box.GetDropped()[reason], " ", reason)))
		}
		return items, err
	}}
}

func (c *console) mailboxItem(box *pb.Mailbox) item {
	set := box.GetSettings()
	it := item{
		cells: []string{"mailbox", set.GetAddress()}, state: "listening", style: render.Green, about: cmp.Or(box.GetProblem(), set.GetImap()+" and "+set.GetSmtp()),
		actions: []action{
			{label: "edit", run: func() { c.connectMailbox(set) }},
			{key: 'p', label: "pair", run: func() { c.push(c.pairingSection(set.GetAddress())) }},
			c.remover("the mailbox, its password and its senders", call(c.plane.DisconnectMailbox, &pb.DisconnectMailboxRequest{})),
		},
	}
	if box.GetProblem() != "" {
		it.state, it.style = "failing", render.Red
	}
	return it
}

func (c *console) senderItem(sender string, allowed bool) item {
	it, label := item{cells: []string{sender}, state: "denied", style: render.Dim}, "allow"
	if allowed {
		it.state, it.style, label = "answered as data", render.Green, "deny"
	}
	if allowed && strings.Index(sender, "@") > 1 {
		it.state = "instructs"
	}
	it.actions = []action{{key: 't', label: label, run: func() {
		c.change(call(c.plane.SetMailSender, &pb.SetMailSenderRequest{Sender: sender, Allow: !allowed}))
	}}}
	return it
}

func (c *console) connectMailbox(set *pb.EmailSettings) {
	const server = "HOST[:PORT]; empty to find it from the address"
	c.ask(&form{
		title: "the plane's mailbox", verb: "connect",
		fields: []field{
			{label: "address", value: set.GetAddress(), fixed: set != nil},
			{label: "password", masked: true, optional: set != nil, help: "Most providers want an app password. Stored as EMAIL_PASSWORD."},
			{label: "imap", value: set.GetImap(), optional: true, help: server},
			{label: "smtp", value: set.GetSmtp(), optional: true, help: server},
			{label: "user", value: set.GetUser(), optional: true, help: "The name to log in with, if it is not the address"},
		},
		submit: func(ctx context.Context, v answers) error {
			req := &pb.ConnectMailboxRequest{Address: v["address"], Password: v["password"], Imap: v["imap"], Smtp: v["smtp"], User: v["user"]}
			return call(c.plane.ConnectMailbox, req)(ctx)
		},
	})
}

func (c *console) giveMailbox(owner string) {
	to := field{label: "agent", value: owner, optional: true, help: "Empty for nobody"}
	c.ask(&form{title: "give the mail tools", verb: "give", fields: []field{to}, submit: func(ctx context.Context, v answers) error {
		return c.merge(&pb.Settings{Email: &pb.EmailSettings{Agent: v.text("agent")}}, "email.agent")(ctx)
	}})
}

func (c *console) allowSender() {
	sender := field{label: "sender", help: "An address instructs, as you do. A domain is answered, as data."}
	c.ask(&form{title: "a new sender", verb: "allow", fields: []field{sender}, submit: func(ctx context.Context, v answers) error {
		return call(c.plane.SetMailSender, &pb.SetMailSenderRequest{Sender: v["sender"], Allow: true})(ctx)
	}})
}

func (c *console) pairingSection(address string) section {
	begin := sync.OnceValues(func() (*pb.PairMailboxResponse, error) { return c.plane.PairMailbox(c.ctx, &pb.PairMailboxRequest{}) })
	return section{name: "pair", load: func(context.Context) ([]item, error) {
		begun, err := begin()
		return []item{
			remark("Mail this phrase to " + address + " from another address of yours. It works once, within a day, and whoever uses it is the operator."),
			{cells: []string{begun.GetPhrase()}, actions: []action{{label: "copy", run: func() { c.copy(begun.GetPhrase()) }}}},
		}, err
	}}
}
