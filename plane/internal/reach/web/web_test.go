package web

import (
	"net/url"
	"strings"
	"testing"

	"github.com/squadplane/squad/plane/internal/base/text"
)

func base() *url.URL { return &url.URL{Scheme: "https", Host: "docs.example", Path: "/a/b"} }

func TestReadable(t *testing.T) {
	late := strings.Repeat("a", 2000)
	for _, c := range []struct{ name, kind, body, want string }{
		{"page", "TEXT/HTML", `<a href="x">x</a>`, "[x](https://docs.example/a/x)"},
		{"no type", "", "<html><p>one<p>two", "one\n\ntwo"},
		{"charset in the header", "text/plain; charset=ISO-8859-1", "caf\xe9", "café"},
		{"charset in the page", "text/html", "<meta charset=shift_jis>\x93\xfa\x96\x7b", "日本"},
		{"undeclared UTF-8", "text/plain", late + "é", late + "é"},
		{"BOM and CRLF", "text/markdown", "\xef\xbb\xbf# a\r\n<b>", "# a\n<b>"},
		{"UTF-16", "text/html", "\xff\xfe<\x00p\x00>\x00h\x00i\x00", "hi"},
		{"JSON", "application/json", `{"a": "<p>"}`, `{"a": "<p>"}`},
	} {
		if got, cut, err := readable(c.body, c.kind, base(), defaultBytes); got != c.want || cut || err != nil {
			t.Errorf("%s: got %q, %t, %v\nwant %q", c.name, got, cut, err, c.want)
		}
	}
	if _, _, err := readable("%PDF-1.7\n", "application/pdf", base(), defaultBytes); err == nil || !strings.Contains(err.Error(), "application/pdf") {
		t.Errorf("a PDF gave %v", err)
	}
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
