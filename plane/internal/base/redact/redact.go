// Package redact keeps secrets out of what is shown, logged or passed to an agent.
package redact

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/text"
)

// Mark stands in for a secret in text.
const Mark = "••••"

// Secrets finds some values in what another party sends back. The zero value finds nothing.
type Secrets struct {
	// forms are the ways in which the values are likely to be spelled, the longest first.
	forms [][]byte
}

// New looks for values as they are, escaped for a URL or for JSON, and in base64. It ignores empty ones.
func New(values ...string) Secrets {
	unquoted := func(s string) string { return s[1 : len(s)-1] }
	var forms []string
	for _, value := range values {
		if value == "" {
			continue
		}
		htmlSafe, _ := json.Marshal(value) // a string always encodes
		forms = append(forms, value, url.QueryEscape(value), url.PathEscape(value),
			unquoted(text.JSON(value)), unquoted(string(htmlSafe)), unquoted(strconv.QuoteToASCII(value)),
			strings.ReplaceAll(value, "/", `\/`), base64.RawStdEncoding.EncodeToString([]byte(value)))
	}
	slices.Sort(forms)
	var s Secrets
	for _, form := range slices.Compact(forms) {
		s.forms = append(s.forms, []byte(form))
	}
	slices.SortStableFunc(s.forms, func(a, b []byte) int { return len(b) - len(a) })
	return s
}

// Text returns said with Mark in place of each secret. Call it before shortening a text, since half
// a secret is not found.
func (s Secrets) Text(said string) string {
	for _, form := range s.forms {
		said = strings.ReplaceAll(said, string(form), Mark)
	}
	return said
}

// Error returns err if it contains no secret. Otherwise it returns only its redacted text, so that the
// secret cannot be had by unwrapping.
func (s Secrets) Error(err error) error {
	if clean := s.Text(err.Error()); clean != err.Error() {
		return errors.New(clean)
	}
	return err
}

// Header puts stars in place of the secrets in h's values.
func (s Secrets) Header(h http.Header) {
	for _, values := range h {
		for i, value := range values {
			b := []byte(value)
			s.star(b)
			values[i] = string(b)
		}
	}
}

// star overwrites secrets in place. That keeps the length, and with it Content-Length and any framing.
func (s Secrets) star(b []byte) {
	for _, form := range s.forms {
		for rest := b; ; {
			i := bytes.Index(rest, form)
			if i < 0 {
				break
			}
			for j := range form {
				rest[i+j] = '*'
			}
			rest = rest[i+len(form):]
		}
	}
}

// userInfo does not need the address to parse, which it does not if the password has a # or a % in it.
var userInfo = regexp.MustCompile(`://[^/]*@`)

// URL returns word with Mark in place of the user and password of any address in it.
func URL(word string) string { return userInfo.ReplaceAllLiteralString(word, "://"+Mark+"@") }
