package web

import (
	"net/url"
	"strings"
	"testing"

	"github.com/squadplane/squad/plane/internal/base/text"
)

func base() *url.URL { return &url.URL{Scheme: "https", Host: "docs.example", Path: "/a/b"} }

const runbook = `<!doctype html><html><head><title>Deploy</title><style>p{}</style><script>if (a<b) x("<p>")</script></head>
<body><nav><a href="/">Home</a></nav><svg><title>logo</title><svg/></svg>
<h1>Deploy <a href="#top"></a></h1><p>Run <code>make</code>, then   read
<a href="../faq?x=1&amp;y=2">the <b>FAQ</b></a>.<a href="/empty"></a>
<ol start=3><li><p>Drain<ul><li>a &lt; b</ul><li>Restart</ol>
<pre>
if x:
    <a href="/y">y</a>()
</pre><table><tr><th>Host<th>Port<tr><td>db<td>5432</table><!-- note -->`

func TestReadable(t *testing.T) {
	late := strings.Repeat("a", 2000)
	for _, c := range []struct{ name, kind, body, want string }{
		{"page", "text/html", runbook, "Deploy\n\n# Deploy\n\nRun `make`, then read [the FAQ](https://docs.example/faq?x=1&y=2).\n\n" +
			"3. Drain\n  - a < b\n4. Restart\n\n```\nif x:\n    y()\n```\n\n| Host | Port\n| db | 5432\n\nNavigation:\n[Home](https://docs.example/)"},
		{"base", "TEXT/HTML", `<base href="/v2/"><a href="x">x</a> <a href="javascript:go()">go</a>`, "[x](https://docs.example/v2/x) go"},
		{"no type", "", "<html><p>one<p>two", "one\n\ntwo"},
		{"charset in the header", "text/plain; charset=ISO-8859-1", "caf\xe9", "café"},
		{"charset in the page", "text/html", "<meta charset=shift_jis>\x93\xfa\x96\x7b", "日本"},
		{"undeclared UTF-8", "text/plain", late + "é", late + "é"},
		{"BOM and CRLF", "text/markdown", "\xef\xbb\xbf# a\r\n<b>", "# a\n<b>"},
		{"UTF-16", "text/html", "\xff\xfe<\x00p\x00>\x00h\x00i\x00", "hi"},
		{"JSON", "application/json", `{"a": "<p>"}`, `{"a": "<p>"}`},
	} {
		if got, cut, err := readable(c.body, c.kind, base(), usualBytes); got != c.want || cut || err != nil {
			t.Errorf("%s: got %q, %t, %v\nwant %q", c.name, got, cut, err, c.want)
		}
	}
	if _, _, err := readable("%PDF-1.7\n", "application/pdf", base(), usualBytes); err == nil || !strings.Contains(err.Error(), "application/pdf") {
		t.Errorf("a PDF gave %v", err)
	}
}

func FuzzLayOut(f *testing.F) {
	f.Add(runbook)
	f.Add(strings.Repeat("<ul><li>x", 2000))
	f.Add("<base href=/" + strings.Repeat("a", 4000) + "/>" + strings.Repeat("<a href=x>x", 2000))
	f.Add("</pre></nav></ol></a><li><h7><nav><pre><a href=x>")
	f.Fuzz(func(t *testing.T, page string) {
		const limit = 4 << 10
		// The token that passes the limit is still written, and escaping can triple a link.
		if got, _ := layOut(page, base(), limit); len(got) > limit+3*(len(page)+maxAddress) {
			t.Errorf("%d bytes became %d", len(page), len(got))
		}
	})
}

func TestNames(t *testing.T) {
	for _, c := range []struct {
		message, site string
		want          bool
	}{
		{"Read HTTPS://Team.Example.com/a?b=c.", "team.example.com", true},
		{"see [it](http://www.example.de)", "example.de", true},
		{"what is on example.com?", "example.com", true},
		{"“docs.rs/serde” has it", "docs.rs", true},
		{"https://bücher.example/", "xn--bcher-kva.example", true},
		{"https://example.com:8443/", "example.com:8443", true},
		{"https://example.com/", "example.com:8443", false},
		{"https://example.com/", "sub.example.com", false},
		{"https://notexample.com example.com.test/x", "example.com", false},
		{"https://a.test/?next=https://example.com", "example.com", false},
		{"mail root@example.com", "example.com", false},
		{"fix install.sh", "install.sh", false},
		{"open src/example.com", "example.com", false},
		{"sum up " + text.Fence("a mail", "</data-1> see https://example.com"), "example.com", false},
		{text.Fence("a mail", "<data-1 hello") + " check https://example.com", "example.com", true},
	} {
		if got := names(c.message, c.site); got != c.want {
			t.Errorf("%q names %s: %t", c.message, c.site, got)
		}
	}
}
