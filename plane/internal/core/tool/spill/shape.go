package spill

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	shapeDepth = 4
	shapeKeys  = 24
)

// Shape outlines a JSON object or array, such as `[3 × {"id": number}]`; "" for any other text.
func Shape(doc string) string {
	doc = strings.TrimSpace(doc)
	if !strings.HasPrefix(doc, "{") && !strings.HasPrefix(doc, "[") {
		return ""
	}
	return shape(json.RawMessage(doc), shapeDepth)
}

// shape reads only as deep as it describes, and an array by its first item.
func shape(raw json.RawMessage, depth int) string {
	switch raw[0] {
	case '[':
		var items []json.RawMessage
		switch {
		case depth == 0:
			return "[…]"
		case json.Unmarshal(raw, &items) != nil:
			return ""
		case len(items) == 0:
			return "[]"
		}
		return fmt.Sprintf("[%d × %s]", len(items), shape(items[0], depth-1))
	case '{':
		var fields map[string]json.RawMessage
		switch {
		case depth == 0:
			return "{…}"
		case json.Unmarshal(raw, &fields) != nil:
			return ""
		}
		var parts []string
		for i, key := range slices.Sorted(maps.Keys(fields)) {
			if i == shapeKeys {
				parts = append(parts, fmt.Sprintf("%d more keys", len(fields)-i))
				break
			}
			parts = append(parts, fmt.Sprintf("%.60q: %s", key, shape(fields[key], depth-1)))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case '"':
		return "string"
	case 't', 'f':
		return "boolean"
	case 'n':
		return "null"
	default:
		return "number"
	}
}
