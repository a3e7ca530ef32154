package web

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/conversation"
	"github.com/squadplane/squad/plane/internal/core/dialer"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/reach/grant"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	maxAddress = 8 << 10
	// recentSearches is how many searches back an address still counts as just returned.
	recentSearches = 10
)

// address is a URL in the one form that is both judged and fetched.
type address struct {
	grant.Target
	query string
}

func parseAddress(typed string) (address, error) {
	if typed = strings.TrimSpace(typed); len(typed) > maxAddress {
		return address{}, fmt.Errorf("an address can have %d bytes, and this one has %d", maxAddress, len(typed))
	}
	if before, _, _ := strings.Cut(typed, "/"); !strings.HasSuffix(before, ":") {
		typed = "https://" + typed
	}
	u, err := url.Parse(typed)
	switch {
	case err != nil:
		return address{}, fmt.Errorf("that is not an address: %w", errors.Unwrap(err))
	case u.User != nil:
		return address{}, errors.New("leave the user and password out of the address; a grant's key carries a secret")
	}
	t, err := grant.TargetOf(u)
	return address{t, strings.ReplaceAll(u.RawQuery, " ", "%20")}, err
}

func (a address) url() *url.URL { return a.URL(a.query) }

func (a address) String() string { return a.url().String() }

// site is the same for http and https on their usual ports, and with or without www.
func (a address) site() string { return strings.TrimPrefix(a.Authority(), "www.") }

// vouched reports whether the operator named the address's site in what the turn can see, or a
// search just returned the very address. Either way the agent did not choose who gets the request.
func (w *web) vouched(t policy.Turn, a address) bool {
	if dialer.PlainlyPrivate(a.Host) {
		return false
	}
	// A worker is instructed by its orchestrator, and a site that an agent names is not vouched for.
	borrows := w.Grants.Lender(t.Agent) != ""
	found, searches, line := false, 0, "\n"+a.String()+"\n"
	err := w.DB.View(func(tx *store.Tx) error {
		head, err := conversation.Head(tx, t.Agent)
		if err != nil {
			return err
		}
		return conversation.ViewOf(t).Back(tx, head, func(e *squadv1.Entry) bool {
			switch from, result := e.GetMessage().GetOrigin(), e.GetResult(); {
			case from.AtSocket(), from.Instructs() && !borrows:
				found = names(e.GetMessage().GetText(), a.site())
			case result.GetTool() == searchName && result.GetOutcome() == squadv1.CallOutcome_CALL_OUTCOME_OK:
				searches++
				found = searches <= recentSearches && strings.Contains(result.GetText(), line)
			}
			return !found
		})
	})
	return found && err == nil
}

// names reports whether a message names a site, in its sender's own words.
func names(message, site string) bool {
	apart := func(r rune) bool {
		return unicode.IsSpace(r) || strings.ContainsRune("<>()[]{}\"'`*,;|“”‘’«»，。", r)
	}
	for word := range strings.FieldsFuncSeq(text.Unfenced(message), apart) {
		if word = strings.ToLower(strings.TrimRight(word, ".:!?")); looksLikeAddress(word) {
			if a, err := parseAddress(word); err == nil && a.site() == site {
				return true
			}
		}
	}
	return false
}

// looksLikeAddress tells a site from a file: setup.py and README.md are names that anybody could register.
func looksLikeAddress(word string) bool {
	host, _, slash := strings.Cut(word, "/")
	if host == "http:" || host == "https:" {
		return true
	}
	name, suffix, dotted := strings.CutLast(host, ".")
	return dotted && name != "" && (slash || strings.HasPrefix(host, "www.") || slices.Contains([]string{"com", "org", "net", "io", "dev", "edu", "gov"}, suffix))
}
