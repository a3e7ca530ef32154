package email

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapclient"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/channel/mail"
	"github.com/squadplane/squad/plane/internal/core/feed"
)

// Agent implements mail.Account.
func (b *mailbox) Agent() string {
	if b.connected() != nil {
		return ""
	}
	return b.settings().GetAgent()
}

func messageID(folder string, validity uint32, uid imap.UID) string {
	return fmt.Sprintf("%s/%d/%d", folder, validity, uid)
}

// folder finds "drafts", "sent" or "archive" by its attribute (RFC 6154), or else by its usual name.
func (c *session) folder(kind string) (string, error) {
	if kind == "inbox" {
		return "INBOX", nil
	}
	all, err := c.List("", "*", &imap.ListOptions{ReturnSpecialUse: c.Caps().Has(imap.CapSpecialUse)}).Collect()
	if err != nil {
		return "", c.wrap(err)
	}
	named := ""
	for _, f := range all {
		if slices.ContainsFunc(f.Attrs, func(a imap.MailboxAttr) bool { return strings.EqualFold(string(a), `\`+kind) }) {
			return f.Mailbox, nil
		}
		name := strings.ToLower(f.Mailbox)
		if name = strings.TrimPrefix(name, "inbox"+string(f.Delim)); name == kind || name == kind+" items" || name == kind+" messages" ||
			named == "" && kind == "archive" && slices.Contains(f.Attrs, imap.MailboxAttrAll) {
			named = f.Mailbox
		}
	}
	if named == "" {
		return "", fault.NotFound.New("the mailbox has no %.20s folder", kind)
	}
	return named, nil
}

// open logs in, and opens a folder read-only.
func (b *mailbox) open(ctx context.Context, kind string) (_ *session, validity uint32, _ error) {
	l, err := b.login()
	if err != nil {
		return nil, 0, err
	}
	c, err := b.dialIMAP(ctx, l, nil)
	if err != nil {
		return nil, 0, err
	}
	if _, validity, err = c.openFolder(kind); err != nil {
		c.close()
	}
	return c, validity, err
}

// openFolder opens a folder read-only.
func (c *session) openFolder(kind string) (name string, validity uint32, err error) {
	if name, err = c.folder(kind); err != nil {
		return "", 0, err
	}
	folder, err := c.Select(name, &imap.SelectOptions{ReadOnly: true}).Wait()
	if err != nil {
		return "", 0, c.wrap(err)
	}
	return name, folder.UIDValidity, nil
}

// one fetches parts of one message. fault.NotFound says that the server does not have it to give.
func (c *session) one(uid imap.UID, options *imap.FetchOptions) (*imapclient.FetchMessageBuffer, error) {
	options.UID = true
	found, err := c.Fetch(imap.UIDSetNum(uid), options).Collect()
	if err != nil && !lasting(err) {
		return nil, c.wrap(err)
	}
	// A change of flags can come in among the answers.
	i := slices.IndexFunc(found, func(m *imapclient.FetchMessageBuffer) bool { return m.RFC822Size > 0 || len(m.BodySection) > 0 })
	if i < 0 {
		return nil, fault.NotFound.New("the server no longer has that mail; search again")
	}
	return found[i], nil
}

func (c *session) download(about *imapclient.FetchMessageBuffer) ([]byte, error) {
	if about.RFC822Size > mail.MaxBytes {
		return nil, mail.TooLarge()
	}
	whole := &imap.FetchItemBodySection{Peek: true, Partial: &imap.SectionPartial{Size: mail.MaxBytes}}
	m, err := c.one(about.UID, &imap.FetchOptions{BodySection: []*imap.FetchItemBodySection{whole}})
	if err != nil || len(m.BodySection) == 0 {
		return nil, err
	}
	return m.BodySection[0].Bytes, nil
}

// Fetch implements mail.Account.
func (b *mailbox) Fetch(ctx context.Context, id string) ([]byte, error) {
	var validity uint32
	var uid imap.UID
	kind, numbers, _ := strings.Cut(strings.TrimSpace(id), "/")
	if _, err := fmt.Sscanf(numbers, "%d/%d", &validity, &uid); err != nil || uid == 0 || !slices.Contains([]string{"inbox", "sent", "drafts", "archive"}, kind) {
		return nil, fault.Invalid.New("%.60q is not an id that search_mail gave for this account", id)
	}
	c, now, err := b.open(ctx, kind)
	if err != nil {
		return nil, err
	}
	defer c.close()
	if now != validity {
		return nil, fault.NotFound.New("the server has numbered that folder afresh; search again")
	}
	about, err := c.one(uid, &imap.FetchOptions{RFC822Size: true})
	if err != nil {
		return nil, err
	}
	return c.download(about)
}

func criteria(q mail.Query) *imap.SearchCriteria {
	want := &imap.SearchCriteria{Text: strings.Fields(q.Text), NotFlag: []imap.Flag{imap.FlagDeleted}}
	for word := range strings.FieldsSeq(q.From) {
		want.Header = append(want.Header, imap.SearchCriteriaHeaderField{Key: "From", Value: word})
	}
	for word := range strings.FieldsSeq(q.Subject) {
		want.Header = append(want.Header, imap.SearchCriteriaHeaderField{Key: "Subject", Value: word})
	}
	if q.Unread {
		want.NotFlag = append(want.NotFlag, imap.FlagSeen)
	}
	if !q.Since.IsZero() {
		want.Since = q.Since.AddDate(0, 0, -2) // whole days, in the server's zone
	}
	return want
}

// Search implements mail.Account.
func (b *mailbox) Search(ctx context.Context, q mail.Query) (found []mail.Summary, _ error) {
	c, validity, err := b.open(ctx, q.Folder)
	if err != nil {
		return nil, err
	}
	defer c.close()
	matches, err := c.UIDSearch(criteria(q), nil).Wait()
	if err != nil || len(matches.AllUIDs()) == 0 {
		return nil, c.wrap(err)
	}
	uids := slices.Sorted(slices.Values(matches.AllUIDs()))
	latest := imap.UIDSetNum(uids[max(0, len(uids)-q.Limit):]...)
	all, err := c.Fetch(latest, &imap.FetchOptions{UID: true, Envelope: true, Flags: true, InternalDate: true}).Collect()
	for _, m := range slices.Backward(all) {
		if m.Envelope == nil || m.InternalDate.Before(q.Since) {
			continue
		}
		s := mail.Summary{ID: messageID(q.Folder, validity, m.UID), Subject: m.Envelope.Subject, Received: m.InternalDate, Unread: !slices.Contains(m.Flags, imap.FlagSeen)}
		if len(m.Envelope.From) > 0 {
			s.From = m.Envelope.From[0].Addr()
		}
		found = append(found, s)
	}
	slices.SortStableFunc(found, func(a, b mail.Summary) int { return b.Received.Compare(a.Received) })
	return found, c.wrap(err)
}

// Write implements mail.Account.
func (b *mailbox) Write(ctx context.Context, o mail.Outgoing, send bool) error {
	l, err := b.login()
	if err != nil {
		return err
	}
	letter := mail.Letter{ID: rand.Text() + "@" + mail.Domain(l.address), From: l.address, To: o.To, Cc: o.Cc, Subject: o.Subject, Body: o.Body}
	if o.Answers != "" {
		m, err := mail.Read(ctx, b, o.Answers)
		if err != nil {
			return err
		}
		letter.References = m.ReplyReferences()
	}
	if !send {
		return b.file(ctx, l, "drafts", letter)
	}
	// With a standing approval no person has read it, so it is marked as an agent's.
	letter.Agent = b.Agent()
	if err := b.submit(ctx, l, letter); err != nil {
		return err
	}
	if err := b.file(ctx, l, "sent", letter); err != nil {
		b.Feed.Say(feed.Line{Agent: b.Agent(), Label: channel, Text: "a mail was sent, but its copy is not in Sent: " + err.Error(), Failed: true})
	}
	return nil
}

// file puts a letter in "drafts" or "sent", unless an earlier attempt or the provider has.
func (b *mailbox) file(ctx context.Context, l login, kind string, letter mail.Letter) error {
	raw, err := letter.Bytes()
	if err != nil {
		return err
	}
	c, err := b.dialIMAP(ctx, l, nil)
	if err != nil {
		return err
	}
	defer c.close()
	name, _, err := c.openFolder(kind)
	if errors.Is(err, fault.NotFound) {
		if err = c.wrap(c.Create(strings.ToUpper(kind[:1])+kind[1:], nil).Wait()); err == nil {
			name, _, err = c.openFolder(kind)
		}
	}
	if err != nil {
		return err
	}
	there, err := c.UIDSearch(&imap.SearchCriteria{Header: []imap.SearchCriteriaHeaderField{{Key: "Message-ID", Value: letter.ID}}}, nil).Wait()
	if err != nil || len(there.AllUIDs()) > 0 {
		return c.wrap(err)
	}
	flags := []imap.Flag{imap.FlagSeen}
	if kind == "drafts" {
		flags = append(flags, imap.FlagDraft)
	}
	// A folder that is open read-only may refuse the flags. Closing such a one expunges nothing.
	if err := c.UnselectAndExpunge().Wait(); err != nil {
		return c.wrap(err)
	}
	put := c.Append(name, int64(len(raw)), &imap.AppendOptions{Flags: flags})
	_, err = put.Write(raw)
	if err = errors.Join(err, put.Close()); err == nil {
		_, err = put.Wait()
	}
	return c.wrap(err)
}
