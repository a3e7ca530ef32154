// Package paging has the API's paging rules.
package paging

import (
	"strconv"

	"github.com/squadplane/squad/plane/internal/base/fault"
)

const (
	// Most is the largest number of items in a page.
	Most = 1000
	// Bytes keeps a page well under gRPC's 4 MiB.
	Bytes = 1 << 20
)

// Size returns the number of items to give to a client that asked for so many.
func Size(asked uint32, usual int) int {
	if asked == 0 {
		return usual
	}
	return int(min(asked, Most))
}

// Token returns the page token for a position.
func Token(n uint64) string { return strconv.FormatUint(n, 10) }

// Position reads a Token. The empty one is 0.
func Position(token string) (uint64, error) {
	if token == "" {
		return 0, nil
	}
	n, err := strconv.ParseUint(token, 10, 64)
	if err != nil {
		return 0, fault.Invalid.New("%.40q is not a page token; pass next_page_token as it came", token)
	}
	return n, nil
}
