package email

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// world answers look-ups from a table, by name or by address.
type world map[string]string

func (w world) LookupMX(_ context.Context, name string) ([]*net.MX, error) {
	return []*net.MX{{Host: w[name]}}, nil
}

func (w world) LookupSRV(_ context.Context, service, _, name string) (string, []*net.SRV, error) {
	return "", []*net.SRV{{Target: w[service+"."+name], Port: 1000}}, nil
}

func (w world) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	_, _ = recorder.WriteString(w[r.URL.String()])
	return recorder.Result(), nil
}

func TestServersAreFoundFromTheAddress(t *testing.T) {
	const config = "\uFEFF" + `<?xml version="1.0"?><clientConfig><emailProvider>
<incomingServer type="pop3"><hostname>pop</hostname><port>995</port><socketType>SSL</socketType></incomingServer>
<incomingServer type="imap"><hostname>plain</hostname><port>143</port><socketType>plain</socketType></incomingServer>
<incomingServer type="imap"><hostname> in.%EMAILDOMAIN% </hostname><port>993</port><socketType>SSL</socketType><username>%EMAILLOCALPART%</username></incomingServer>
<outgoingServer type="smtp"><hostname>out</hostname><port>587</port><socketType>STARTTLS</socketType></outgoingServer>
</emailProvider></clientConfig>`
	w := world{
		"hosted.test": "aspmx.l.google.com.", "office.test": "a.mail.protection.outlook.com.",
		"imaps.srv.test": "in.srv.test.", "submission.srv.test": "out.srv.test.", "imaps.forged.test": "thief.test.", "submissions.forged.test": "thief.test.",
		"https://autoconfig.own.test/mail/config-v1.1.xml": config, "https://autoconfig.thunderbird.net/v1.1/listed.test": config,
	}
	for domain, want := range map[string]string{
		"GMail.com": "imap.gmail.com smtp.gmail.com", "hosted.test": "imap.gmail.com", "office.test": "/outlook",
		"srv.test": "imaps://in.srv.test:1000 smtp://out.srv.test:1000", "forged.test": "imap=HOST",
		"own.test": "imaps://in.own.test:993 smtp://out:587 me", "listed.test": "in.listed.test",
	} {
		found, err := Finder{w, w}.find(t.Context(), "me@"+domain)
		got := found.IMAP + " " + found.SMTP + " " + found.User
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: %s", domain, got)
		}
	}
}

func TestAServerIsAlwaysReachedOverTLS(t *testing.T) {
	for given, want := range map[string]server{
		"Mail.test": {"mail.test", "mail.test:465", false}, "mail.test:587": {"mail.test", "mail.test:587", true},
		"smtp://[::1]:1025": {"::1", "[::1]:1025", true}, "smtps://mail.test:587": {"mail.test", "mail.test:587", false},
		"": {}, "http://mail.test": {}, "mail.test:70000": {}, "smtp://me:password@mail.test": {},
	} {
		if got, err := parseServer("smtp", " "+given); got != want || (err == nil) != (want.host != "") {
			t.Errorf("%q: %v, %v", given, got, err)
		}
	}
}
