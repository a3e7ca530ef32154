package text

import (
	"encoding/json"
	"strings"
)

// JSON encodes v for people and models to read, so without the escapes meant for HTML. v must be
// something that encodes, such as strings and JSON that was checked.
func JSON[T any](v T) string {
	var out strings.Builder
	e := json.NewEncoder(&out)
	e.SetEscapeHTML(false)
	_ = e.Encode(v)
	return strings.TrimSpace(out.String())
}
