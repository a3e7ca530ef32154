package tool

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/squadplane/squad/plane/internal/base/text"
)

const (
	maxSchemaBytes = 128 << 10
	// maxExpansion bounds how many schemas may apply in place, once references are followed.
	maxExpansion = 50_000
)

var (
	legalName     = text.Pattern(`^[a-zA-Z][a-zA-Z0-9_-]*$`, 64)
	illegal       = regexp.MustCompile(`[^A-Za-z0-9_-]`)
	legalArgument = text.Pattern(`^[a-zA-Z0-9_.-]+$`, 64)
)

// Name gives a name that every model API takes, after a prefix that starts with a letter. One that had
// to be changed ends in a hash of the original, so that it does not depend on which other tools there are.
func Name(prefix, original string) string {
	name := prefix + original
	if legalName(name) {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	name = illegal.ReplaceAllString(name, "_")
	return fmt.Sprintf("%s_%x", name[:min(len(name), 55)], sum[:4])
}

// FromSchema makes a tool whose schema is only known at run time, and may be a stranger's. Its
// functions get the arguments as the JSON object that passed; spec.Refine is not used. The error
// says why no model could be offered the tool, so that the caller can set just that one aside.
func FromSchema(schema json.RawMessage, spec Spec[json.RawMessage]) (*Tool, error) {
	var root map[string]any
	switch {
	case !legalName(spec.Name):
		return nil, errors.New("its name is not up to 64 letters, digits, hyphens and underscores")
	case len(schema) > maxSchemaBytes:
		return nil, fmt.Errorf("its schema has %d bytes, and the limit is %d KiB", len(schema), maxSchemaBytes>>10)
	case json.Unmarshal(schema, &root) != nil || root["type"] != nil && root["type"] != "object":
		return nil, errors.New("its schema does not describe an object")
	}
	if root == nil {
		root = map[string]any{}
	}
	root["type"] = "object"
	if root["properties"] == nil {
		root["properties"] = map[string]any{}
	}
	properties, _ := root["properties"].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if !legalArgument(name) {
			return nil, fmt.Errorf("model APIs refuse the name of its argument %.80q", name)
		}
	}
	resolved, err := resolve(root)
	if err != nil {
		return nil, fmt.Errorf("its schema cannot be used: %w", err)
	}

	// Model APIs refuse these at the top of a schema. They are still checked, and told in words.
	rules := map[string]any{}
	for _, key := range []string{"allOf", "anyOf", "oneOf", "not", "enum"} {
		if rule, ok := root[key]; ok {
			rules[key] = rule
			delete(root, key)
		}
	}
	if len(rules) > 0 {
		spec.Description += "\nThe arguments must also fit: " + string(must(json.Marshal(rules)))
	}
	delete(root, "$schema")
	return spec.tool(must(json.Marshal(root)), resolved), nil
}

func resolve(root map[string]any) (*jsonschema.Resolved, error) {
	// The validator knows two drafts, and the older ones are nearest to draft 7.
	draft, _ := root["$schema"].(string)
	delete(root, "$schema")
	if strings.Contains(draft, "draft-0") {
		root["$schema"] = "http://json-schema.org/draft-07/schema#"
	}
	w := walk{root: root}
	if err := w.mend(root); err != nil {
		return nil, err
	}
	var schema jsonschema.Schema
	if err := json.Unmarshal(must(json.Marshal(root)), &schema); err != nil {
		return nil, err
	}
	return schema.Resolve(nil)
}

// walk goes through a schema as decoded JSON.
type walk struct {
	root  map[string]any
	steps int
}

// mend makes every part of a schema fit for the validator and for model APIs.
func (w *walk) mend(node any) error {
	var children []any
	switch node := node.(type) {
	case []any:
		children = node
	case map[string]any:
		// Without ids, a reference means to the validator what it means to expand.
		for _, key := range []string{"$id", "$dynamicRef"} {
			if _, ok := node[key].(string); ok {
				delete(node, key)
			}
		}
		// Go has no lookahead. Such a pattern is left to whoever runs the tool.
		if pattern, ok := node["pattern"].(string); ok {
			if _, err := regexp.Compile(pattern); err != nil {
				delete(node, "pattern")
			}
		}
		if node["type"] == "array" && node["items"] == nil {
			node["items"] = map[string]any{}
		}
		if err := w.expand(node); err != nil {
			return err
		}
		for _, key := range slices.Sorted(maps.Keys(node)) {
			children = append(children, node[key])
		}
	}
	for _, child := range children {
		if err := w.mend(child); err != nil {
			return err
		}
	}
	return nil
}

// expand follows all that applies to the same value as node does. The validator would follow a
// circle of these until the stack ran out.
func (w *walk) expand(start any) error {
	for todo := []any{start}; len(todo) > 0; todo = todo[1:] {
		if w.steps++; w.steps+len(todo) > maxExpansion {
			return errors.New("its references go round in a circle, or are too many")
		}
		node, _ := todo[0].(map[string]any)
		if ref, ok := node["$ref"].(string); ok {
			target := w.find(ref)
			if target == nil {
				return fmt.Errorf("the reference %.80q is not a path within it", ref)
			}
			todo = append(todo, target)
		}
		for _, key := range []string{"not", "if", "then", "else"} {
			if inner, ok := node[key]; ok {
				todo = append(todo, inner)
			}
		}
		for _, key := range []string{"allOf", "anyOf", "oneOf"} {
			list, _ := node[key].([]any)
			todo = append(todo, list...)
		}
		for _, key := range []string{"dependentSchemas", "dependencies"} {
			byName, _ := node[key].(map[string]any)
			todo = slices.AppendSeq(todo, maps.Values(byName))
		}
	}
	return nil
}

// find returns what a reference such as #/$defs/item points at, or nil.
func (w *walk) find(ref string) any {
	pointer, err := url.PathUnescape(ref)
	steps := strings.Split(pointer, "/")
	if err != nil || steps[0] != "#" {
		return nil
	}
	var node any = w.root
	for _, step := range steps[1:] {
		list, _ := node.([]any)
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(list) {
			node = list[i]
			continue
		}
		object, _ := node.(map[string]any)
		node = object[strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")]
	}
	return node
}
