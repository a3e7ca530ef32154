// Package pairing makes the one-use phrases by which an account on a channel becomes the operator.
// It has no buckets: a channel keeps its phrase with the rest of its state.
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

// Phrase is what is kept of one. The zero value is none.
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

// In says whether a message holds the phrase, in any letter case.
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

// Expired says that it has come too late.
func (p Phrase) Expired() bool { return time.Now().After(p.Expires) }
