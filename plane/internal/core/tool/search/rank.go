package search

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode"
)

const (
	maxRows  = 10
	maxWords = 32
)

// rank returns the items that contain any of the query's words, best first. A rare word counts for
// more than a common one, and a word in the name for more than one in the description.
func rank(items []Item, query string) []Item {
	words := strings.FieldsFunc(strings.ToLower(query), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	if len(words) == 0 {
		return items
	}
	type entry struct {
		Item
		name, about string
		score       float64
	}
	entries := make([]*entry, len(items))
	for i, item := range items {
		entries[i] = &entry{Item: item, name: strings.ToLower(item.Tool.Name), about: strings.ToLower(item.Tool.Description)}
	}
	for _, word := range words[:min(len(words), maxWords)] {
		if len(word) > 3 {
			word = strings.TrimSuffix(word, "s")
		}
		hits := map[*entry]float64{}
		for _, e := range entries {
			if strings.Contains(e.name, word) {
				hits[e] += 3
			}
			if strings.Contains(e.about, word) {
				hits[e]++
			}
		}
		for e, weight := range hits {
			e.score += weight * math.Log(1+float64(len(entries))/float64(len(hits)))
		}
	}
	slices.SortStableFunc(entries, func(a, b *entry) int { return cmp.Compare(b.score, a.score) })
	var found []Item
	for _, e := range entries {
		if e.score > 0 {
			found = append(found, e.Item)
		}
	}
	return found
}
