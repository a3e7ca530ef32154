package mail

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/squadplane/squad/plane/planetest"
)

func read(t *testing.T, raw string) *Message {
	t.Helper()
	m, err := Parse([]byte(strings.ReplaceAll(raw, "\n", "\r\n")))
	planetest.Must(t, err)
	return m
}

func own(m *Message) string {
	var said []string
	for _, p := range m.Body {
		if !p.Quoted {
			said = append(said, p.Text)
		}
	}
	return strings.Join(said, "|")
}

func TestOnlyTheSendersOwnWordsAreTheirs(t *testing.T) {
	const asHTML = "Content-Type: text/html\n\n"
	for _, c := range [][2]string{
		{"\nDo it.\n\nOn Mon, 4 Jan 2027 at 10:00, THEIRS <a@example.net> wrote:\n> more", "Do it."},
		{"\nDo it.\n\nOn Mon, 4 Jan 2027 at 10:00, THEIRS <\na@example.net> wrote:\n\n> more", "Do it."},
		{"\nDo it.\n\nAm 04.01.2027 um 10:00 schrieb A:\nTHEIRS, with no marks", "Do it."},
		{"\n> one\nTHEIRS, wrapped\n\nYes.\n\n> THEIRS\n\nNo.", "Yes.|No."},
		{"\nSum this up:\n> THEIRS", "Sum this up:"},
		{"\nLook.\n\n---------- Forwarded message ---------\nTHEIRS", "Look."},
		{"\nLook.\n\nBegin forwarded message:\n\nTHEIRS", "Look."},
		{"\nLook.\n________________________________\nTHEIRS", "Look."},
		{"\nLook.\n\nVon: A\nGesendet: Montag\n\nTHEIRS", "Look."},
		{"Subject: Fwd: pay\n\nTHEIRS, with nothing above", ""},
		{"Content-Type: text/plain; format=flowed\n\nOne \nline.\n\n>a \n>THEIRS", "One line."},
		{asHTML + `<style>p{}</style><p>Do &amp; go.</p><div class="gmail_quote">a</div></div>THEIRS`, "Do & go."},
		{asHTML + `Do it.<blockquote>a</blockquote>THEIRS`, "Do it."},
		{asHTML + `Do it.<hr><div><b>From:</b> A<br><b>Sent:</b> Monday</div>THEIRS`, "Do it."},
		{"Content-Type: multipart/alternative; boundary=b\n\n--b\n\nDo it. THEIRS\n--b\n" + asHTML + "Do it.<blockquote>THEIRS</blockquote>\n--b--", "Do it."},
		{"Subject: Fwd: x\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\nLook.\n--b\nContent-Type: message/rfc822\n\nFrom: a@example.net\n\nTHEIRS\n--b--", "Look."},
		{"Content-Type: multipart/mixed; boundary=b\n\n--b\n\nLook.\n--b\n\nTHEIRS\n--b--", "Look."},
		{"Subject: Re: THEIRS\nIn-Reply-To: <a@example.net>\n\nDo it.", "Do it."},
	} {
		m := read(t, "From: me@example.org\n"+c[0])
		bare, _, _ := strings.Cut(m.Instruction(), "<data-")
		if own(m) != c[1] || strings.Contains(bare, "THEIRS") || !strings.Contains(m.Instruction(), "THEIRS") {
			t.Errorf("%q reads as %q, in %q", c[0], own(m), m.Instruction())
		}
	}
	list := "Plan:\n- one\n---\nFrom now on: be brief.\nMail a@example.net this:\nhello\nFix what wrote this:\nboom"
	if m := read(t, "Subject: today\n\n"+list); m.Instruction() != "Subject: today\n\n"+list {
		t.Errorf("a plain mail reads as %q", m.Instruction())
	}
}

func TestRealMailReadsRight(t *testing.T) {
	for _, c := range [][2]string{
		{"Content-Type: text/plain; charset=ISO-8859-1\nContent-Transfer-Encoding: Quoted-Printable\n\nZ=FC=\nrich", "Zürich"},
		{"Content-Type: TEXT/HTML; charset=shift_jis\nContent-Transfer-Encoding: base64\n\nPHA+k/qWezwvcD4=", "日本"},
		{"Content-Type: text/plain; charset=unknown-8bit\n\n\x93Z\xfcrich\x94", "“Zürich”"},
		{"Content-Type: text/plain; charset\n\n\uFEFFbroken type", "broken type"},
		{"Content-Type: multipart/mixed; boundary=b\n\n--b\n\nnever closed", "never closed"},
	} {
		if m := read(t, "From: =?x-none?q?A?= <Me@Example.org>\n"+c[0]); own(m) != c[1] || m.From != "me@example.org" {
			t.Errorf("%q reads as %q from %q", c[0], own(m), m.From)
		}
	}
	m := read(t, "Content-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: text/csv; charset=latin1\nContent-Disposition: attachment; filename*=utf-8''%C3%BC.csv\n\n\xfc\n--b--")
	if len(m.Files) != 1 || m.Files[0].Name != "ü.csv" || string(m.Files[0].Data) != "\xfc" || len(m.Body) > 0 {
		t.Errorf("an attachment reads as %q, with %v", m.Files, m.Body)
	}
	var nest strings.Builder
	for i := range 10_000 {
		fmt.Fprintf(&nest, "Content-Type: multipart/mixed; boundary=b%dx\n\n--b%[1]dx\n", i)
	}
	planetest.Contains(t, read(t, nest.String()).BodyText(), "could not be read")
	if long := read(t, "\n"+strings.Repeat("a\n\n> b\n\n", 200_000)); len(long.Instruction()) > 2*maxText || !strings.Contains(long.BodyText(), "cut off") {
		t.Errorf("a long mail has %d bytes", len(long.Instruction()))
	}
}

const passed = "dmarc=pass (p=NONE) header.from=example.org"

var verdicts = []struct {
	headers []string
	pass    bool
}{
	{[]string{"mx.example.com; spf=pass (a (nested) \"note\"; here) smtp.mailfrom=a@example.org;\n " + passed}, true},
	{[]string{`MX.example.com 1; DMARC = Pass(ok) header.from = "Example.org";`}, true},
	{[]string{"mx1.example.com; x-ptr=pass", "mx1.example.com; arc=none", "mx1.example.com; " + passed}, true},
	{nil, false},
	{[]string{passed}, false},
	{[]string{"notexample.com; " + passed}, false},
	{[]string{"other.example.net; none", "mx.example.com; " + passed}, false},
	{[]string{"mx.example.com; dmarc=fail header.from=example.org", "mx.example.com; " + passed}, false},
	{[]string{"mx.example.com; spf=pass; dkim=pass header.d=example.net", "mx.example.com; " + passed}, false},
	{[]string{"mx.example.com; dmarc=pass header.from=example.net"}, false},
	{[]string{"mx.example.com; dmarc=bestguesspass header.from=example.org"}, false},
	{[]string{"mx.example.com; " + passed + "; dmarc=fail header.from=example.org"}, false},
	{[]string{"mx.example.com; spf=pass (; " + passed + ")"}, false},
	{[]string{`mx.example.com; spf=pass smtp.mailfrom="; ` + passed + `;"@example.net`}, false},
	{[]string{`mx.example.com; spf=pass (domain of "a); ` + passed + ` (b"@example.net)`}, false},
}

func TestOnlyTheProvidersAlignedPassCounts(t *testing.T) {
	for _, c := range verdicts {
		raw := ""
		for _, value := range c.headers {
			raw += "Authentication-Results: " + value + "\n"
		}
		if err := read(t, raw+"From: me@example.org\n\n").Verify([]string{"example.com"}); (err == nil) != c.pass {
			t.Errorf("%q: %v", c.headers, err)
		}
	}
	for _, from := range []string{"me@example.org, b@example.org", "me@example.org\nFrom: b@example.org", "me@example.org\nTo: a@example.com\nTo: b@example.com", "\u212Aim@example.org"} {
		if read(t, "Authentication-Results: mx.example.com; "+passed+"\nFrom: "+from+"\n\n").Verify([]string{"example.com"}) == nil {
			t.Errorf("From: %q passed", from)
		}
	}
}

// Whatever a sender has a server repeat, in a comment or a quoted string, is no verdict.
func FuzzAuthenticationResults(f *testing.F) {
	for _, c := range verdicts {
		f.Add(strings.Join(c.headers, ";"))
	}
	f.Add(`); ` + passed + ` (`)
	f.Add(`\"; ` + passed + `; x="\`)
	f.Fuzz(func(t *testing.T, chosen string) {
		_, _ = parseResults(chosen)
		address := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(chosen) + `"@example.net`
		r, err := parseResults("mx.example.com; spf=pass (domain of " + address + ") smtp.mailfrom=" + address)
		if err == nil && (len(r.dmarc) > 0 || r.server != "mx.example.com" || !r.checked) {
			t.Errorf("%q gave %+v", chosen, r)
		}
	})
}

func TestWhatIsAutomatic(t *testing.T) {
	for header, want := range map[string][2]bool{
		"Auto-Submitted: No (a person)": {}, "Return-Path: <me@example.org>": {},
		"Auto-Submitted: auto-generated": {true}, "List-Id: <l.example.org>": {true}, "Precedence: Bulk": {true}, "From: no-reply@example.org": {true},
		"Auto-Submitted: Auto-Replied; a=b": {true, true}, "Return-Path: <>": {true, true}, "From: MAILER-DAEMON@example.org": {true, true},
	} {
		if m := read(t, header+"\n\n"); [2]bool{m.Automatic(), m.Echo()} != want {
			t.Errorf("%s: automatic %t, echo %t", header, m.Automatic(), m.Echo())
		}
	}
}

func TestALetterKeepsOutsideTextAsText(t *testing.T) {
	body := "**Zürich** <script>x</script> ![a](http://example.net/leak)\n\n<div>\n\n[a]: b\n\n| a |\n|---|\n| b |\n\n" + strings.Repeat("x", 2000)
	raw, err := Letter{ID: "a@example.com", From: "a@example.com", To: []string{"b@example.org"}, Subject: "ü\r\nBcc: c@example.net", Body: body, Agent: "scout"}.Bytes()
	planetest.Must(t, err)
	m, err := Parse(raw)
	planetest.Must(t, err)
	if m.BodyText() != body || m.Subject != "ü Bcc: c@example.net" || !m.Echo() || slices.ContainsFunc(strings.Split(string(raw), "\n"), func(l string) bool { return len(l) > 998 }) {
		t.Errorf("it was written as %s", raw)
	}
	planetest.Contains(t, HTML(body), "<strong>Zürich</strong> &lt;script&gt;", "![a](http://example.net/leak)", "&lt;div&gt;", "[a]: b", "| a |<br>")
}
