package web

import (
	"cmp"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"

	"github.com/squadplane/squad/plane/internal/base/htmltext"
)

// readable returns a document as text. cut says that HTML was laid out only as far as limit bytes.
func readable(body, contentType string, from *url.URL, limit int) (_ string, cut bool, err error) {
	start := []byte(body[:min(len(body), 1024)])
	seen := http.DetectContentType(start)
	kind, _, _ := mime.ParseMediaType(cmp.Or(contentType, seen))
	if !strings.HasPrefix(kind, "text/") && !strings.HasPrefix(seen, "text/") {
		return "", false, fmt.Errorf("this is %.80s, not text; download it in the sandbox, with curl", cmp.Or(kind, seen))
	}
	// The standard's guess for an undeclared page is Windows-1252, which would garble most of today's.
	if encoding, _, declared := charset.DetermineEncoding(start, contentType); declared || !utf8.ValidString(body) {
		if body, err = encoding.NewDecoder().String(body); err != nil {
			return "", false, err
		}
	}
	body = strings.ReplaceAll(strings.TrimPrefix(body, "\uFEFF"), "\r\n", "\n")
	if kind != "text/html" && kind != "application/xhtml+xml" {
		return body, false, nil
	}
	page, cut := htmltext.Convert(body, from, limit)
	return page, cut, nil
}
