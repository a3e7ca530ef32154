package text

import (
	"regexp"
	"strings"
)

var placeholder = regexp.MustCompile(`\{\{\s*[\pL\pN_][\pL\pN_.:+-]*\s*\}\}`)

func nameIn(placeholder string) string { return strings.TrimSpace(strings.Trim(placeholder, "{}")) }

// Placeholders lists the names that appear in s as {{name}}.
func Placeholders(s string) []string {
	names := placeholder.FindAllString(s, -1)
	for i, found := range names {
		names[i] = nameIn(found)
	}
	return names
}

// Fill replaces each {{name}} that has a value, and leaves the others. A value is never filled in turn.
func Fill(s string, values map[string]string) string {
	return placeholder.ReplaceAllStringFunc(s, func(found string) string {
		if value, known := values[nameIn(found)]; known {
			return value
		}
		return found
	})
}
