package mail

import (
	"cmp"
	"errors"
	"fmt"
	"net/mail"
	"slices"
	"strings"
	"unicode"

	"github.com/squadplane/squad/plane/internal/base/fault"
)

// Address reads one address as a person types it, and returns it bare. The error leaves the input
// out: it may be a password.
func Address(typed string) (string, error) {
	a, err := mail.ParseAddress(strings.TrimSpace(typed))
	// An address outside ASCII could fold, in lower case, into somebody else's.
	odd := func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII || strings.ContainsRune(`"(),:;<>[\]`, r) }
	if err != nil || len(a.Address) > 254 || strings.Count(a.Address, "@") != 1 || strings.ContainsFunc(a.Address, odd) {
		return "", fault.Invalid.New("that is not one mail address, in ASCII, like name@example.com")
	}
	return a.Address, nil
}

// Domain returns what follows an address's @.
func Domain(address string) string { return address[strings.LastIndexByte(address, '@')+1:] }

// Within says whether a host is a domain, or under it.
func Within(host, domain string) bool {
	host, domain = strings.ToLower(strings.TrimSuffix(host, ".")), strings.ToLower(strings.TrimSpace(domain))
	return host == domain || domain != "" && strings.HasSuffix(host, "."+domain)
}

func (m *Message) word(key string) string {
	words := strings.FieldsFunc(strings.ToLower(m.header.Get(key)), func(r rune) bool { return strings.ContainsRune(" \t;(", r) })
	return append(words, "")[0]
}

// Echo reports whether an agent wrote this, or a program did in answer to another mail, as with a
// bounce or a holiday reply. Acting on one can start an endless loop.
func (m *Message) Echo() bool {
	local, _, _ := strings.Cut(m.From, "@")
	return m.word("Auto-Submitted") == "auto-replied" || m.word("Return-Path") == "<>" || m.word("Content-Type") == "multipart/report" ||
		m.word("Precedence") == "auto_reply" || local == "mailer-daemon" ||
		slices.ContainsFunc([]string{agentHeader, "X-Autoreply", "X-Autorespond", "X-Failed-Recipients"}, m.header.Has)
}

// Automatic says that no person wrote this to us, so it must not be answered (RFC 3834).
func (m *Message) Automatic() bool {
	local, _, _ := strings.Cut(strings.NewReplacer("-", "", "_", "", ".", "").Replace(m.From), "@")
	return m.Echo() || cmp.Or(m.word("Auto-Submitted"), "no") != "no" || slices.Contains([]string{"bulk", "list", "junk"}, m.word("Precedence")) ||
		m.header.Has("List-Id") || m.header.Has("List-Unsubscribe") || strings.HasPrefix(local, "noreply") || strings.HasPrefix(local, "donotreply")
}

// Receiver returns the name on the topmost Authentication-Results header.
func (m *Message) Receiver() string {
	r, _ := parseResults(m.header.Get("Authentication-Results"))
	return r.server
}

// Verify says why the From address can't be believed, or returns nil. It takes DMARC's pass for the
// From domain, as reported by a server within one of receivers.
//
// Anyone can write such a header, but servers put theirs on top. So the reading stops at the first
// that is somebody else's, and at the first that has checked the sender in any way.
func (m *Message) Verify(receivers []string) error { return m.verify(receivers, "pass") }

// VerifyExchange is Verify for a mail that Exchange Online received. Its header may have no name, it
// has a verdict of its own for an aligned domain with no DMARC record, and it checks no mail that
// comes from inside the organisation.
func (m *Message) VerifyExchange() error {
	if m.From != "" && slices.Equal(m.header.Values("X-MS-Exchange-Organization-AuthAs"), []string{"Internal"}) {
		return nil
	}
	return m.verify([]string{"", "mx.microsoft.com"}, "pass", "bestguesspass")
}

func (m *Message) verify(receivers []string, passes ...string) error {
	// With two copies of a header, the signature may cover one while the reader sees the other.
	for _, key := range []string{"From", "To", "Subject", "Message-Id", "Content-Type"} {
		if len(m.header.Values(key)) > 1 {
			return fmt.Errorf("it has two %s headers", key)
		}
	}
	if m.From == "" {
		return errors.New("it does not have one sender")
	}
	for _, value := range m.header.Values("Authentication-Results") {
		r, err := parseResults(value)
		switch {
		case err != nil:
			return err
		case !slices.ContainsFunc(receivers, func(name string) bool { return Within(r.server, name) }):
			return fmt.Errorf("it was checked by %.80q, which is not in email.authserv_ids", r.server)
		case !r.checked:
			continue
		case len(r.dmarc) != 1:
			return errors.New("the provider gave no single DMARC verdict; the sender's domain needs a DMARC record")
		case !slices.Contains(passes, r.dmarc[0].result):
			return fmt.Errorf("the provider says dmarc=%.20s", r.dmarc[0].result)
		case r.dmarc[0].domain != Domain(m.From):
			return errors.New("DMARC passed for another domain than the sender's")
		}
		return nil
	}
	return errors.New("the provider wrote no Authentication-Results on it")
}
