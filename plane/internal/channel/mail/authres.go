package mail

import (
	"errors"
	"strings"
)

// results is what matters of one Authentication-Results header (RFC 8601).
type results struct {
	// server is the authserv-id, which Microsoft leaves out.
	server string
	// checked says that it reports on SPF, DKIM or DMARC.
	checked bool
	dmarc   []verdict
}

type verdict struct{ result, domain string }

var errMalformed = errors.New("its Authentication-Results header is malformed")

// parseResults is written here because go-msgauth's parser does not know comments and quoted
// strings, and those are where a server repeats words that the sender chose.
func parseResults(header string) (r results, _ error) {
	clauses, err := clausesOf(strings.ToLower(header))
	if err != nil {
		return r, err
	}
	for i, words := range clauses {
		if len(words) == 0 {
			continue
		}
		method, result, isResult := strings.Cut(words[0], "=")
		if i == 0 && !isResult {
			r.server = strings.Trim(method, `"`)
			continue
		}
		method, _, _ = strings.Cut(method, "/")
		if r.checked = r.checked || method == "spf" || method == "dkim" || method == "dmarc"; method != "dmarc" {
			continue
		}
		v := verdict{result: result}
		for _, word := range words[1:] {
			if domain, ok := strings.CutPrefix(word, "header.from="); ok {
				if v.domain != "" {
					return results{}, errMalformed
				}
				v.domain = strings.Trim(domain, `"`)
			}
		}
		r.dmarc = append(r.dmarc, v)
	}
	return r, nil
}

// clausesOf splits a header at semicolons, and those into words, without its comments. A quoted
// string stays within its word, and space around an equals sign is dropped.
func clausesOf(header string) ([][]string, error) {
	clauses := [][]string{nil}
	var word []byte
	depth, quoted, apart := 0, false, false
	flush := func() {
		if last := len(clauses) - 1; len(word) > 0 {
			clauses[last], word = append(clauses[last], string(word)), word[:0]
		}
	}
	for i := 0; i < len(header); i++ {
		switch c := header[i]; {
		case c == '\\' && (quoted || depth > 0):
			i++
		case quoted:
			word, quoted = append(word, c), c != '"'
		case c == '(':
			depth++
		case c == ')' && depth > 0:
			depth, apart = depth-1, true
		// A quoted address that was copied into a comment can contain the bracket that ends the comment.
		case c == ')', c == '"' && depth > 0 && strings.ContainsAny(untilQuote(header[i+1:]), "()"):
			return nil, errMalformed
		case c == '"' && depth > 0:
			i += len(untilQuote(header[i+1:])) + 1
		case depth > 0:
		case c == ';':
			flush()
			clauses = append(clauses, nil)
		case c <= ' ':
			apart = true
		default:
			if apart && c != '=' && (len(word) == 0 || word[len(word)-1] != '=') {
				flush()
			}
			word, quoted, apart = append(word, c), c == '"', false
		}
	}
	if flush(); depth > 0 || quoted {
		return nil, errMalformed
	}
	return clauses, nil
}

// untilQuote returns s up to its first quotation mark that is not escaped.
func untilQuote(s string) string {
	for i := 0; i < len(s); i++ {
		switch s[i] {
		case '\\':
			i++
		case '"':
			return s[:i]
		}
	}
	return s
}
