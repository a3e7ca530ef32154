package htmltext

import (
	"net/url"
	"strings"
	"testing"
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

func TestAPageBecomesMarkdown(t *testing.T) {
	for _, c := range []struct{ name, page, want string }{
		{"page", runbook, "Deploy\n\n# Deploy\n\nRun `make`, then read [the FAQ](https://docs.example/faq?x=1&y=2).\n\n" +
			"3. Drain\n  - a < b\n4. Restart\n\n```\nif x:\n    y()\n```\n\n| Host | Port\n| db | 5432\n\nNavigation:\n[Home](https://docs.example/)"},
		{"base", `<base href="/v2/"><a href="x">x</a> <a href="javascript:go()">go</a>`, "[x](https://docs.example/v2/x) go"},
	} {
		if got, cut := Convert(c.page, base(), 1<<20); got != c.want || cut {
			t.Errorf("%s: got %q, %t\nwant %q", c.name, got, cut, c.want)
		}
	}
}

func TestALongPageIsCutSoonAfterTheLimit(t *testing.T) {
	if got, cut := Convert(strings.Repeat("<p>word", 100), base(), 10); got != "word\n\nword\n\nword" || !cut {
		t.Errorf("got %q, %t", got, cut)
	}
}

func FuzzConvert(f *testing.F) {
	f.Add(runbook)
	f.Add(strings.Repeat("<ul><li>x", 2000))
	f.Add("<base href=/" + strings.Repeat("a", 4000) + "/>" + strings.Repeat("<a href=x>x", 2000))
	f.Add("</pre></nav></ol></a><li><h7><nav><pre><a href=x>")
	f.Fuzz(func(t *testing.T, page string) {
		const limit = 4 << 10
		// The token that passes the limit is still written, and escaping can triple a link.
		if got, _ := Convert(page, base(), limit); len(got) > limit+3*(len(page)+maxHref) {
			t.Errorf("%d bytes became %d", len(page), len(got))
		}
	})
}
