package settings

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/text"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Apply merges a TOML file into s.
func Apply(s *squadv1.Settings, file []byte) error {
	if len(file) > maxBytes {
		return fault.Invalid.New("the file has %d bytes, and a settings file can have 1 MiB", len(file))
	}
	t, err := DecodeTOML[tree](file)
	if err != nil {
		return err
	}
	return merge(s.ProtoReflect(), nil, t)
}

// DecodeTOML reads a file that a person saved. Its error says where it goes wrong.
func DecodeTOML[T any](file []byte) (value T, _ error) {
	doc, err := text.Decode(file)
	if err != nil {
		return value, fault.Invalid.New("the file is not text: %w", err)
	}
	if err = toml.Unmarshal([]byte(doc), &value); err == nil {
		return value, nil
	}
	at, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return value, fault.Invalid.New("the file is not valid TOML: %w", err)
	}
	line, column := at.Position()
	cause := strings.TrimPrefix(err.Error(), "toml: ")
	// The parser names only the first byte of a curly quote or a no-break space.
	if lines := strings.Split(doc, "\n"); line <= len(lines) && column <= len(lines[line-1]) {
		if r, size := utf8.DecodeRuneInString(lines[line-1][column-1:]); size > 1 {
			cause = fmt.Sprintf("it has %#U there; use plain spaces and straight quotes", r)
		}
	}
	return value, fault.Invalid.New("line %d, column %d is not valid TOML: %s", line, column, cause)
}

// Merge merges typed settings into s, by the same rules as Apply.
func Merge(s, patch *squadv1.Settings) error {
	return merge(s.ProtoReflect(), nil, toTree(patch.ProtoReflect()))
}

// resolve splits a dotted key, spells its parts as the proto does, and returns what it names.
func resolve(key string) (p path, fd protoreflect.FieldDescriptor, err error) {
	var t tree
	if len(key) > 1024 || strings.ContainsAny(key, "\r\n") || toml.Unmarshal([]byte(key+" = 0"), &t) != nil || len(t) == 0 {
		return nil, nil, fault.Invalid.New(`%.100q is not a key; write one like sandbox.memory, and quote a part that has a dot, a colon or an @: models."gpt-4.1".id`, key)
	}
	message := (&squadv1.Settings{}).ProtoReflect().Descriptor()
	for t != nil {
		var part string
		for part = range t {
			break
		}
		t, _ = t[part].(tree)
		switch {
		case fd != nil && fd.IsMap():
			fd = fd.MapValue()
		case message == nil:
			return nil, nil, fault.Invalid.New("%s is a value, so it has no %q inside", p, part)
		default:
			if fd, err = field(message, p, part); err != nil {
				return nil, nil, err
			}
			part = string(fd.Name())
		}
		p, message = p.with(part), fd.Message()
	}
	return p, fd, nil
}

// nest puts value at p in an otherwise empty tree.
func nest(p path, value any) tree {
	if len(p) > 1 {
		value = nest(p[1:], value)
	}
	return tree{p[0]: value}
}

// parent returns the table of t that contains p, or nil.
func parent(t tree, p path) tree {
	for _, part := range p[:len(p)-1] {
		t, _ = t[part].(tree)
	}
	return t
}

// Set gives key a value as a person types it.
func Set(s *squadv1.Settings, key, typed string) error {
	p, fd, err := resolve(key)
	if err != nil {
		return err
	}
	typed = strings.TrimSpace(typed)
	var value any = typed
	source := typed
	if fd.Kind() == protoreflect.BoolKind {
		source = strings.ToLower(typed)
	}
	var parsed struct{ V any }
	isTOML := toml.Unmarshal([]byte("V = "+source), &parsed) == nil
	_, quoted := parsed.V.(string)
	switch {
	case fd.IsList() && !strings.HasPrefix(typed, "["):
		words := []any{}
		for word := range strings.FieldsFuncSeq(typed, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
			words = append(words, word)
		}
		value = words
	case isTOML && (quoted || fd.IsList() || fd.Kind() != protoreflect.StringKind):
		value = parsed.V
	}
	return merge(s.ProtoReflect(), nil, nest(p, value))
}

// Unset returns key to its default.
func Unset(s *squadv1.Settings, key string) error {
	p, _, err := resolve(key)
	if err != nil {
		return err
	}
	t := toTree(s.ProtoReflect())
	delete(parent(t, p), p[len(p)-1])
	proto.Reset(s)
	return merge(s.ProtoReflect(), nil, t)
}

// Export returns s as TOML; or, given a key, that table as TOML or that value bare.
func Export(s *squadv1.Settings, key string) (string, error) {
	t := toTree(s.ProtoReflect())
	if key == "" {
		return marshal(t)
	}
	p, _, err := resolve(key)
	if err != nil {
		return "", err
	}
	switch value := parent(t, p)[p[len(p)-1]].(type) {
	case nil:
		return "", fault.NotFound.New("%s is not set, so its default holds", p)
	case tree:
		return marshal(nest(p, value))
	case []any:
		line, err := marshal(tree{"v": value})
		return strings.TrimPrefix(line, "v = "), err
	case float64:
		return strings.Replace(fmt.Sprintln(value), "+Inf", "inf", 1), nil
	default:
		return fmt.Sprintln(value), nil
	}
}

func marshal(t tree) (string, error) {
	doc, err := toml.Marshal(t)
	return string(doc), err
}
