package soul

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/squadplane/squad/plane/internal/base/text"
)

const (
	soulPath  = ".self/soul.md"
	maxSkills = 500

	skillsHeading = "# Your skills\n\nWhen one fits the task, read its file first and follow it.\n\n"
)

// patterns finds the files whatever the case of their names.
var patterns = []string{".self/[sS][oO][uU][lL].[mM][dD]", ".self/skills/*/[sS][kK][iI][lL][lL].[mM][dD]"}

// render formats the soul and the index of skills for the system prompt.
func render(files map[string]string) string {
	var parts, skills []string
	for _, file := range slices.Sorted(maps.Keys(files)) {
		switch {
		case strings.EqualFold(file, soulPath):
			parts = append(parts, "# Who you are (~/.self/soul.md)\n\n"+files[file])
		case len(skills) < maxSkills:
			skills = append(skills, indexLine(file, files[file]))
		case len(skills) == maxSkills:
			skills = append(skills, fmt.Sprintf("- (only the first %d skills are listed)", maxSkills))
		}
	}
	if len(skills) > 0 {
		parts = append(parts, skillsHeading+strings.Join(skills, "\n"))
	}
	return strings.Join(parts, "\n\n")
}

func indexLine(file, content string) string {
	fields, body, err := frontMatter(content)
	about := fields["description"]
	if err != nil {
		about = "its front matter is not valid YAML, so fix that: " + err.Error()
	} else if about == "" {
		about, _, _ = strings.Cut(strings.TrimLeft(body, "# \t\n"), "\n")
	}
	name := cmp.Or(fields["name"], path.Base(path.Dir(file)))
	return fmt.Sprintf("- %s (~/%s): %s", text.Line(name, 64), text.Line(file, 300), text.Line(about, 1024))
}

// frontMatter splits off the YAML between two lines of dashes, and returns its text fields.
func frontMatter(content string) (fields map[string]string, body string, _ error) {
	lines := strings.Split(content, "\n")
	rule := func(line string) bool { return strings.TrimSpace(line) == "---" }
	if !rule(lines[0]) {
		return nil, content, nil
	}
	end := 1 + slices.IndexFunc(lines[1:], rule)
	if end == 0 {
		return nil, "", errors.New("no closing ---")
	}
	var nodes map[string]yaml.Node
	err := yaml.Unmarshal([]byte(strings.Join(lines[1:end], "\n")), &nodes)
	fields = map[string]string{}
	for key, node := range nodes {
		fields[strings.ToLower(key)] = strings.TrimSpace(node.Value)
	}
	return fields, strings.Join(lines[end+1:], "\n"), err
}
