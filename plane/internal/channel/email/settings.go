package email

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/channel/mail"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// server is an IMAP or SMTP server. It is always reached over TLS, at once or after STARTTLS.
type server struct {
	host, address string
	startTLS      bool
}

func parseServer(protocol, given string) (server, error) {
	given = strings.ToLower(strings.TrimSpace(given))
	if !strings.Contains(given, "://") {
		given = "//" + given
	}
	u, err := url.Parse(given)
	if err != nil || u.Hostname() == "" || u.User != nil || strings.Trim(u.Path, "/") != "" || !slices.Contains([]string{"", protocol, protocol + "s"}, u.Scheme) {
		return server{}, fault.Invalid.New("email.%[1]s must be HOST or HOST:PORT, with %[1]s:// in front for STARTTLS on an unusual port", protocol)
	}
	usual := map[string]string{"imaps": "993", "imap": "143", "smtps": "465", "smtp": "587"}
	port := cmp.Or(u.Port(), usual[cmp.Or(u.Scheme, protocol+"s")])
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return server{}, fault.Invalid.New("the port of email.%s must be from 1 to 65535", protocol)
	}
	startTLS := u.Scheme == protocol || u.Scheme == "" && (port == usual[protocol] || port == "25")
	return server{u.Hostname(), net.JoinHostPort(u.Hostname(), port), startTLS}, nil
}

// login is all that a connection depends on.
type login struct {
	address, user, password string
	imap, smtp              server
}

func ownAddress(set *squadv1.EmailSettings) string {
	address, _ := mail.Address(set.GetAddress())
	return address
}

func loginOf(set *squadv1.EmailSettings) (l login, err error) {
	if l.address, err = mail.Address(set.GetAddress()); err != nil {
		return l, fmt.Errorf("email.address: %w", err)
	}
	if strings.Contains(l.address, "+") {
		return l, fault.Invalid.New("give the mailbox's address without its + part, which is where an agent's name goes")
	}
	l.user = cmp.Or(strings.TrimSpace(set.GetUser()), l.address)
	if l.imap, err = parseServer("imap", set.GetImap()); err == nil {
		l.smtp, err = parseServer("smtp", set.GetSmtp())
	}
	return l, err
}

func (b *mailbox) login() (l login, err error) {
	if err := b.connected(); err != nil {
		return l, err
	}
	if l, err = loginOf(b.settings()); err == nil {
		l.password, err = b.Secrets.Get(passwordName)
	}
	return l, err
}

func (b *mailbox) check(next *squadv1.Settings) error {
	set := next.GetEmail()
	if set.GetAddress() != "" {
		if _, err := loginOf(set); err != nil {
			return err
		}
	}
	for _, entry := range slices.Concat(set.GetAllow(), set.GetDeny()) {
		if _, err := senderOf(entry); err != nil {
			return fmt.Errorf("email.allow or email.deny has %.80q: %w", entry, err)
		}
	}
	for _, id := range set.GetAuthservIds() {
		if id = strings.TrimSpace(id); id == "" || strings.ContainsAny(id, " ;=*") {
			return fmt.Errorf("email.authserv_ids has %.80q, which is not a name like mx.example.com", id)
		}
	}
	if name := set.GetAgent(); name != "" && name != b.settings().GetAgent() && b.Agents.Get(name) == nil {
		return fmt.Errorf("email.agent: there is no agent %.40q", name)
	}
	return nil
}

// senderOf returns an entry of allow or deny in its one form: an address or a domain, in lower case.
func senderOf(typed string) (string, error) {
	typed = strings.ToLower(strings.TrimSpace(typed))
	domain := strings.TrimPrefix(strings.TrimPrefix(typed, "*"), "@")
	if strings.Contains(domain, "@") {
		return mail.Address(typed)
	}
	if _, err := mail.Address("a@" + domain); err != nil || !strings.Contains(domain, ".") || strings.ContainsAny(domain, "*/") {
		return "", fault.Invalid.New("give an address like name@example.com, or one whole domain like example.com")
	}
	return domain, nil
}

func is(sender string) func(entry string) bool {
	return func(entry string) bool {
		clean, _ := senderOf(entry)
		return clean == sender
	}
}

type standing int

const (
	stranger standing = iota
	denied
	guest
	operator
)

// standingOf says how far a sender is trusted. An entry for the address overrules one for its
// domain.
func standingOf(set *squadv1.EmailSettings, address string) standing {
	switch domain := mail.Domain(address); {
	case slices.ContainsFunc(set.GetDeny(), is(address)):
		return denied
	case slices.ContainsFunc(set.GetAllow(), is(address)):
		return operator
	case slices.ContainsFunc(set.GetDeny(), is(domain)):
		return denied
	case slices.ContainsFunc(set.GetAllow(), is(domain)):
		return guest
	}
	return stranger
}

// receivers returns the names under which the provider vouches for senders.
func receivers(set *squadv1.EmailSettings) []string {
	if len(set.GetAuthservIds()) > 0 {
		return set.GetAuthservIds()
	}
	imap, _ := parseServer("imap", set.GetImap())
	for _, p := range providers {
		if p.IMAP == imap.host {
			return []string{p.receiver}
		}
	}
	return nil
}

func (b *mailbox) edit(fn func(*squadv1.EmailSettings)) error {
	return b.Settings.Update(func(s *squadv1.Settings) error {
		s.Email = cmp.Or(s.Email, &squadv1.EmailSettings{})
		fn(s.Email)
		return nil
	})
}

func setSender(set *squadv1.EmailSettings, sender string, allow bool) {
	set.Allow, set.Deny = slices.DeleteFunc(set.Allow, is(sender)), slices.DeleteFunc(set.Deny, is(sender))
	if allow {
		set.Allow = append(set.Allow, sender)
	} else {
		set.Deny = append(set.Deny, sender)
	}
}

// setSender allows or denies an address or a domain, and returns it as it is kept.
func (b *mailbox) setSender(typed string, allow bool) (string, error) {
	sender, err := senderOf(typed)
	if err != nil {
		return "", err
	}
	return sender, b.edit(func(set *squadv1.EmailSettings) { setSender(set, sender, allow) })
}

// give assigns the mail tools to an agent, or with "" to none.
func (b *mailbox) give(name string) error {
	return b.edit(func(set *squadv1.EmailSettings) {
		if set.Agent = &name; name == "" {
			set.Agent = nil
		}
	})
}
