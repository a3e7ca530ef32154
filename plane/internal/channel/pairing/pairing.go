// Package pairing makes the one-use phrases by which an account on a channel becomes the operator.
// A channel stores its phrase with the rest of its state.
package pairing

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"strings"
	"time"
)

const (
	prefix, length = "pair-", 20
	life           = 24 * time.Hour
)

// Phrase is the stored form of a phrase. The zero value is none.
type Phrase struct {
	Hash    []byte    `json:"hash"`
	Expires time.Time `json:"expires"`
}

// New returns a phrase to keep, and its words to show once.
func New() (Phrase, string) {
	secret := strings.ToLower(rand.Text()[:length])
	return Phrase{hash(secret), time.Now().Add(life)}, prefix + secret
}

func hash(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

// In reports whether a message contains the phrase, in any letter case.
func (p Phrase) In(message string) bool {
	if p.Hash == nil {
		return false
	}
	for rest := range strings.SplitSeq(strings.ToLower(message), prefix) {
		if len(rest) >= length && bytes.Equal(hash(rest[:length]), p.Hash) {
			return true
		}
	}
	return false
}

// Expired reports whether the phrase is too old to use.
func (p Phrase) Expired() bool { return time.Now().After(p.Expires) }
