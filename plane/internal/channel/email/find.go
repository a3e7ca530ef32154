package email

import (
	"context"
	"encoding/xml"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/html/charset"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/channel/mail"
)

const lookupWithin = 8 * time.Second

// servers says where a mailbox is. User is empty if it is the address.
type servers struct{ IMAP, SMTP, User string }

type provider struct {
	servers
	// receiver is the provider's name in Authentication-Results headers. domains are its own, and
	// those of its MX hosts.
	receiver, domains string
}

var providers = []provider{
	{servers{IMAP: "imap.gmail.com", SMTP: "smtp.gmail.com"}, "mx.google.com", "gmail.com googlemail.com google.com"},
	{servers{IMAP: "imap.fastmail.com", SMTP: "smtp.fastmail.com"}, "messagingengine.com", "fastmail.com fastmail.fm messagingengine.com"},
	{servers{IMAP: "imap.mail.me.com", SMTP: "smtp.mail.me.com:587"}, "icloud.com", "icloud.com me.com mac.com"},
}

// DNS is the part of a net.Resolver that finding servers needs.
type DNS interface {
	LookupMX(ctx context.Context, name string) ([]*net.MX, error)
	LookupSRV(ctx context.Context, service, proto, name string) (string, []*net.SRV, error)
}

// Finder finds a mailbox's servers from its address.
type Finder struct {
	DNS DNS
	Web http.RoundTripper
}

// known looks a domain, or an MX host, up among the large providers.
func known(host string) (servers, error) {
	within := func(domains string) bool {
		return slices.ContainsFunc(strings.Fields(domains), func(domain string) bool { return mail.Within(host, domain) })
	}
	if within("outlook.com hotmail.com live.com msn.com mx.microsoft") {
		return servers{}, fault.Precondition.New("that mailbox is Microsoft's, which takes no password over IMAP; /outlook connects it")
	}
	for _, p := range providers {
		if within(p.domains) {
			return p.servers, nil
		}
	}
	return servers{}, nil
}

// find tries the large providers, the domain's DNS, its autoconfig file, and Thunderbird's list.
func (f Finder) find(ctx context.Context, address string) (servers, error) {
	domain := strings.ToLower(mail.Domain(address))
	for _, way := range []func(context.Context) (servers, error){
		func(context.Context) (servers, error) { return known(domain) },
		func(ctx context.Context) (servers, error) {
			if hosts, _ := f.DNS.LookupMX(ctx, domain); len(hosts) > 0 {
				return known(hosts[0].Host)
			}
			return servers{}, nil
		},
		func(ctx context.Context) (servers, error) {
			return servers{IMAP: f.srv(ctx, domain, "imap", "imap"), SMTP: f.srv(ctx, domain, "submission", "smtp")}, nil
		},
		f.autoconfig("https://autoconfig."+domain+"/mail/config-v1.1.xml", address),
		f.autoconfig("https://autoconfig.thunderbird.net/v1.1/"+domain, address),
	} {
		ctx, cancel := context.WithTimeout(ctx, lookupWithin)
		found, err := way(ctx)
		cancel()
		if fault.Of(err) != "" || found.IMAP != "" && found.SMTP != "" {
			return found, err
		}
	}
	return servers{}, fault.NotFound.New("no servers were found for that address; give them: /email ADDRESS imap=HOST[:PORT] smtp=HOST[:PORT]")
}

// srv follows RFC 6186 only to a host within the domain: DNS can be forged, and the password goes there.
func (f Finder) srv(ctx context.Context, domain, service, scheme string) string {
	for _, s := range []string{"s", ""} {
		if _, found, _ := f.DNS.LookupSRV(ctx, service+s, "tcp", domain); len(found) > 0 && mail.Within(found[0].Target, domain) {
			return scheme + s + "://" + net.JoinHostPort(strings.TrimSuffix(found[0].Target, "."), strconv.Itoa(int(found[0].Port)))
		}
	}
	return ""
}

type configured struct {
	Type   string `xml:"type,attr"`
	Host   string `xml:"hostname"`
	Port   string `xml:"port"`
	Socket string `xml:"socketType"`
	User   string `xml:"username"`
}

func (f Finder) autoconfig(page, address string) func(context.Context) (servers, error) {
	return func(ctx context.Context) (servers, error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, page, nil)
		if err != nil {
			return servers{}, err
		}
		resp, err := (&http.Client{Transport: f.Web, CheckRedirect: func(next *http.Request, _ []*http.Request) error {
			if next.URL.Scheme != "https" {
				return errors.New("redirected away from HTTPS")
			}
			return nil
		}}).Do(req)
		if err != nil {
			return servers{}, nil
		}
		defer resp.Body.Close()
		var file struct {
			In  []configured `xml:"emailProvider>incomingServer"`
			Out []configured `xml:"emailProvider>outgoingServer"`
		}
		decoder := xml.NewDecoder(io.LimitReader(resp.Body, 1<<20))
		if decoder.CharsetReader = charset.NewReaderLabel; resp.StatusCode != http.StatusOK || decoder.Decode(&file) != nil {
			return servers{}, nil
		}
		local, domain, _ := strings.Cut(address, "@")
		fill := strings.NewReplacer("%EMAILADDRESS%", address, "%EMAILLOCALPART%", local, "%EMAILDOMAIN%", domain, " ", "", "\n", "", "\t", "").Replace
		pick := func(all []configured, protocol string) (server, user string) {
			for _, c := range all {
				if scheme := map[string]string{"SSL": protocol + "s", "STARTTLS": protocol}[strings.ToUpper(fill(c.Socket))]; c.Type == protocol && scheme != "" {
					return scheme + "://" + net.JoinHostPort(fill(c.Host), fill(c.Port)), fill(c.User)
				}
			}
			return "", ""
		}
		var found servers
		found.IMAP, found.User = pick(file.In, "imap")
		found.SMTP, _ = pick(file.Out, "smtp")
		return found, nil
	}
}
