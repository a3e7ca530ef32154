package outlook

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/channel/mail"
	"github.com/squadplane/squad/plane/internal/loop/outbox"
)

type recipient struct {
	EmailAddress struct {
		Address string `json:"address"`
	} `json:"emailAddress"`
}

func recipients(addresses []string) []recipient {
	all := make([]recipient, len(addresses))
	for i, address := range addresses {
		all[i].EmailAddress.Address = address
	}
	return all
}

type body struct {
	ContentType string `json:"contentType"`
	Content     string `json:"content"`
}

func htmlBody(markdown string) *body { return &body{"HTML", mail.HTML(markdown)} }

// listed is a mail as lists give it.
type listed struct {
	ID, Subject      string
	From             recipient
	IsRead           bool
	ReceivedDateTime time.Time
}

func since(t time.Time) string { return "receivedDateTime ge " + t.UTC().Format(time.RFC3339) }

// keywords writes a query in KQL, with each word quoted so that none is an operator.
func keywords(q mail.Query) string {
	var terms []string
	for _, field := range [][2]string{{"", q.Text}, {"from:", q.From}, {"subject:", q.Subject}} {
		for word := range strings.FieldsSeq(strings.NewReplacer(`"`, " ", `\`, " ").Replace(field[1])) {
			terms = append(terms, field[0]+`\"`+word+`\"`)
		}
	}
	return strings.Join(terms, " AND ")
}

// Search implements mail.Account.
func (o *outlook) Search(ctx context.Context, q mail.Query) (found []mail.Summary, _ error) {
	pairs := []string{"$select", "id,subject,from,isRead,receivedDateTime", "$top", strconv.Itoa(max(q.Limit, 50))}
	// $search goes with neither $filter nor $orderby, and what is ordered by must lead a filter.
	if words := keywords(q); words != "" {
		pairs = append(pairs, "$search", `"`+words+`"`)
	} else {
		filter := since(time.Unix(max(q.Since.Unix(), 0), 0))
		if q.Unread {
			filter += " and isRead eq false"
		}
		pairs = append(pairs, "$filter", filter, "$orderby", "receivedDateTime desc")
	}
	folder := strings.Replace(q.Folder, "sent", "sentitems", 1)
	err := each(ctx, o, "/me/mailFolders/"+folder+"/messages"+query(pairs...), func(m listed) bool {
		if !m.ReceivedDateTime.Before(q.Since) && (!q.Unread || !m.IsRead) {
			found = append(found, mail.Summary{ID: m.ID, From: m.From.EmailAddress.Address, Subject: m.Subject, Received: m.ReceivedDateTime, Unread: !m.IsRead})
		}
		return len(found) < q.Limit
	})
	return found, err
}

// messagePath keeps an id from a model within its one segment. No real id has a dot.
func messagePath(id string) string {
	return "/me/messages/" + strings.ReplaceAll(url.PathEscape(strings.TrimSpace(id)), ".", "_")
}

// Fetch implements mail.Account.
func (o *outlook) Fetch(ctx context.Context, id string) ([]byte, error) {
	return o.fetch(ctx, request{path: messagePath(id) + "/$value"})
}

type draft struct {
	Subject string      `json:"subject,omitempty"`
	Body    *body       `json:"body,omitempty"`
	To      []recipient `json:"toRecipients"`
	Cc      []recipient `json:"ccRecipients"`
}

// Write implements mail.Account.
func (o *outlook) Write(ctx context.Context, out mail.Outgoing, send bool) error {
	var made struct{ ID string }
	fields := draft{Subject: out.Subject, To: recipients(out.To), Cc: recipients(out.Cc)}
	if out.Answers == "" {
		fields.Body = htmlBody(out.Body)
		if err := o.call(ctx, write(http.MethodPost, "/me/messages", fields), &made); err != nil {
			return err
		}
	} else {
		if err := o.call(ctx, write(http.MethodPost, messagePath(out.Answers)+"/createReply", map[string]string{"comment": mail.HTML(out.Body)}), &made); err != nil {
			return err
		}
		// Outlook addresses a reply to the Reply-To, if there is one, so the recipients are set again.
		if _, err := o.fetch(ctx, write(http.MethodPatch, messagePath(made.ID), fields)); err != nil {
			_, _ = o.fetch(context.WithoutCancel(ctx), request{method: http.MethodDelete, path: messagePath(made.ID)})
			return err
		}
	}
	if !send {
		return nil
	}
	_, err := o.fetch(ctx, request{method: http.MethodPost, path: messagePath(made.ID) + "/send"})
	if fault.Of(err) != "" {
		return fmt.Errorf("it is in Drafts, but was not sent: %w", err)
	}
	return err
}

// draftReply leaves a trigger's answer in Drafts. The outbox never sends mail through Outlook.
func (o *outlook) draftReply(ctx context.Context, item *outbox.Item) error {
	if err := o.checkAgent(item.Agent); err != nil {
		return outbox.Permanent(err)
	}
	err := o.Write(ctx, mail.Outgoing{To: []string{item.To.GetRecipient()}, Body: item.Text, Answers: item.To.GetThread()}, false)
	if errors.Is(err, fault.NotFound) || errors.Is(err, fault.Invalid) {
		return outbox.Permanent(err)
	}
	return err
}
