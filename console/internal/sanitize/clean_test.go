package sanitize

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/squadplane/squad/proto/show"
)

func TestClean(t *testing.T) {
	for in, want := range map[string]string{
		"\x1b[1;31mred\x1b[0m":        "red",
		"a\x1b]52;c;aGk=\x07b":        "ab",
		"a\x1b]0;never closed":        "a]0;never closed",
		"10%\r50%\r\ndone\r":          "10%\n50%\ndone",
		"\u202egpj.exe\u2066\u009b2J": "gpj.exe2J",
		"tab\tback\b\x00\x7f\xff":     "tab\tback\ufffd",
		"日本語 👩\u200d💻 e\u0301\u2028x": "日本語 👩\u200d💻 e\u0301\nx",
	} {
		if got := Clean(in); got != want {
			t.Errorf("Clean(%q) = %q, want %q", in, got, want)
		}
		var c Cleaner
		var got string
		for i := range len(in) {
			got += c.Add(in[i : i+1])
		}
		if got += c.End(); got != want {
			t.Errorf("%q in pieces became %q, want %q", in, got, want)
		}
	}
}

func FuzzOutsideTextStaysText(f *testing.F) {
	for _, seed := range []string{"plain", "\x1b\x1b[0m[2J", "a\r> b\n‹email› c", "\u202e\u0085\xc2\x1b[m\x9b", "\U000e0041\u3164", strings.Repeat("日本 ", 30)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, in string) {
		for _, out := range []string{Clean(in), Line(in), show.Exact(in)} {
			if !utf8.ValidString(out) || strings.ContainsFunc(out, func(r rune) bool {
				return r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
			}) {
				t.Fatalf("%q became %q", in, out)
			}
		}
		var pieces Cleaner
		var streamed string
		for i := range len(in) {
			streamed += pieces.Add(in[i : i+1])
		}
		streamed += pieces.End()
		// Escape sequences that are cut short or nested may leave different litter, but no control.
		if streamed != Clean(streamed) || !strings.Contains(in, "\x1b") && streamed != Clean(in) {
			t.Fatalf("%q became %q in pieces, and %q whole", in, streamed, Clean(in))
		}
		var b strings.Builder
		var before, after string
		_ = json.NewEncoder(&b).Encode(in)
		_ = json.Unmarshal([]byte(b.String()), &before)
		if err := json.Unmarshal([]byte(show.Exact(b.String())), &after); err != nil || after != before {
			t.Fatalf("Exact changed the JSON %s: %q, %v", b.String(), after, err)
		}
	})
}
