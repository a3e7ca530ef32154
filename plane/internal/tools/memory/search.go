package memory

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	usualMatches = 10
	mostMatches  = 100
	// BM25's usual k1 and b.
	saturation, lengthWeight = 1.2, 0.75
	// formWeight is how much another form of a word counts, compared with the word itself.
	formWeight = 0.5
)

// hit is how often a term of the query occurs in a note.
type hit struct {
	term  int
	count float64
}

type candidate struct {
	id     uint64
	length int
	hits   []hit
	score  float64
}

// ranking scores notes against a query with BM25, in one pass and with no index in memory.
type ranking struct {
	query         []string
	byHead        map[string][]int
	notesWith     []int // for each term, the notes that have it
	notes, length int
	candidates    []candidate
}

func newRanking(query []string) *ranking {
	r := &ranking{query: query, byHead: map[string][]int{}, notesWith: make([]int, len(query))}
	for i, term := range query {
		r.byHead[head(term)] = append(r.byHead[head(term)], i)
	}
	return r
}

func (r *ranking) add(id uint64, words string) {
	c := candidate{id: id}
	for word := range strings.SplitSeq(words, " ") {
		c.length++
		for _, term := range r.byHead[head(word)] {
			weight := 1.0
			if word != r.query[term] {
				if weight = formWeight; !sameStem(word, r.query[term]) {
					continue
				}
			}
			if i := slices.IndexFunc(c.hits, func(h hit) bool { return h.term == term }); i >= 0 {
				c.hits[i].count += weight
			} else {
				c.hits = append(c.hits, hit{term, weight})
				r.notesWith[term]++
			}
		}
	}
	r.notes, r.length = r.notes+1, r.length+c.length
	if len(c.hits) > 0 {
		r.candidates = append(r.candidates, c)
	}
}

// best returns the ids of the top notes. Of two that tie, the newer wins.
func (r *ranking) best(limit int) (ids []uint64) {
	rarity := make([]float64, len(r.query))
	for term, n := range r.notesWith {
		rarity[term] = math.Log1p((float64(r.notes-n) + 0.5) / (float64(n) + 0.5))
	}
	for i := range r.candidates {
		c := &r.candidates[i]
		damping := saturation * (1 - lengthWeight + lengthWeight*float64(c.length)*float64(r.notes)/float64(r.length))
		for _, h := range c.hits {
			c.score += rarity[h.term] * h.count / (h.count + damping)
		}
	}
	slices.SortFunc(r.candidates, func(a, b candidate) int { return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(b.id, a.id)) })
	for _, c := range r.candidates[:min(limit, len(r.candidates))] {
		ids = append(ids, c.id)
	}
	return ids
}

// search returns the notes that match best. A limit of 0 is the usual number.
func (m *memory) search(name, query string, limit uint32) ([]*squadv1.Note, error) {
	if len(query) > maxNote {
		return nil, fault.Invalid.New("the query has %d bytes, and may have %d; use a few key words", len(query), maxNote)
	}
	words := slices.Compact(slices.Sorted(slices.Values(terms(query))))
	if len(words) == 0 {
		return nil, fault.Invalid.New("the query has no words; give some that the note would hold")
	}
	return m.read(name, func(b *book) ([]*squadv1.Note, error) {
		r := newRanking(words)
		err := indexed.Scan(b.tx, store.Range{Prefix: b.key}, func(key store.Key, words *wrapperspb.StringValue) bool {
			r.add(key.LastNumber(), words.GetValue())
			return true
		})
		if err != nil {
			return nil, err
		}
		return b.getAll(r.best(int(min(cmp.Or(limit, usualMatches), mostMatches))))
	})
}
