package settings

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/proto/show"
)

// tree is settings as the TOML library reads and writes them.
type tree = map[string]any

// path is a dotted key, split.
type path []string

var bareKey = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

func (p path) with(part string) path { return append(slices.Clip(p), part) }

func (p path) String() string {
	parts := slices.Clone(p)
	for i, part := range parts {
		if !bareKey.MatchString(part) {
			parts[i] = strconv.Quote(part)
		}
	}
	return strings.Join(parts, ".")
}

// field finds the field that name means, however it is cased or hyphenated.
func field(m protoreflect.MessageDescriptor, at path, name string) (protoreflect.FieldDescriptor, error) {
	fields := m.Fields()
	clean := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_")
	if fd := fields.ByName(protoreflect.Name(clean)); fd != nil {
		return fd, nil
	}
	known := make([]string, fields.Len())
	for i := range known {
		known[i] = string(fields.Get(i).Name())
	}
	return nil, fault.Invalid.New("%.200s is not a setting; %s", at.with(name), show.Hint(clean, known))
}

// merge writes t into m: tables merge, values and lists replace.
func merge(m protoreflect.Message, at path, t tree) error {
	spelled := map[protoreflect.Name]string{}
	for _, name := range slices.Sorted(maps.Keys(t)) {
		fd, err := field(m.Descriptor(), at, name)
		if err != nil {
			return err
		}
		if other, twice := spelled[fd.Name()]; twice {
			return fault.Invalid.New("%s and %s are the same setting; keep one", at.with(other), at.with(name))
		}
		spelled[fd.Name()] = name
		if err := mergeField(m, fd, at.with(string(fd.Name())), t[name]); err != nil {
			return err
		}
	}
	return nil
}

func mergeField(m protoreflect.Message, fd protoreflect.FieldDescriptor, at path, value any) error {
	switch {
	case fd.IsMap():
		t, ok := value.(tree)
		if !ok {
			return mismatch(at, "a table", value)
		}
		entries := m.Mutable(fd).Map()
		for _, name := range slices.Sorted(maps.Keys(t)) {
			k := protoreflect.ValueOfString(strings.TrimSpace(name)).MapKey()
			v, err := convert(fd.MapValue(), at.with(name), t[name], func() protoreflect.Value { return entries.Mutable(k) })
			if err != nil {
				return err
			}
			entries.Set(k, v)
		}
	case fd.IsList():
		items, ok := value.([]any)
		if !ok {
			return mismatch(at, `a list, like ["a", "b"]`, value)
		}
		m.Clear(fd)
		list := m.Mutable(fd).List()
		for _, item := range items {
			v, err := convert(fd, at, item, list.NewElement)
			if err != nil {
				return err
			}
			list.Append(v)
		}
	default:
		v, err := convert(fd, at, value, func() protoreflect.Value { return m.Mutable(fd) })
		if err != nil {
			return err
		}
		m.Set(fd, v)
	}
	return nil
}

// convert turns one TOML value into one of fd's kind. A table is merged into the message from into.
func convert(fd protoreflect.FieldDescriptor, at path, value any, into func() protoreflect.Value) (v protoreflect.Value, err error) {
	switch fd.Kind() {
	case protoreflect.MessageKind:
		if t, ok := value.(tree); ok {
			v = into()
			return v, merge(v.Message(), at, t)
		}
		return v, mismatch(at, "a table", value)
	case protoreflect.BoolKind:
		if b, ok := value.(bool); ok {
			return protoreflect.ValueOfBool(b), nil
		}
		return v, mismatch(at, "true or false", value)
	case protoreflect.Int64Kind:
		if n, ok := value.(int64); ok {
			return protoreflect.ValueOfInt64(n), nil
		}
		return v, mismatch(at, "a whole number", value)
	case protoreflect.DoubleKind:
		if n, ok := value.(int64); ok {
			return protoreflect.ValueOfFloat64(float64(n)), nil
		}
		if f, ok := value.(float64); ok && !math.IsNaN(f) {
			return protoreflect.ValueOfFloat64(f), nil
		}
		return v, mismatch(at, "a number, like 5 or 0.25", value)
	default:
		if s, ok := value.(string); ok {
			return protoreflect.ValueOfString(strings.TrimSpace(s)), nil
		}
		return v, mismatch(at, "text in quotes", value)
	}
}

func mismatch(at path, want string, got any) error {
	var found string
	switch got := got.(type) {
	case tree:
		found = "a table"
	case []any:
		found = "a list"
	case string:
		found = fmt.Sprintf("the text %.60q", got)
	default:
		found = fmt.Sprint(got)
	}
	return fault.Invalid.New("%s must be %s, not %s", at, want, found)
}

// toTree returns what is set in m.
func toTree(m protoreflect.Message) tree {
	t := tree{}
	for fd, v := range m.Range {
		switch name := string(fd.Name()); {
		case fd.IsMap():
			entries := tree{}
			for k, v := range v.Map().Range {
				entries[k.String()] = plain(v)
			}
			t[name] = entries
		case fd.IsList():
			items := make([]any, v.List().Len())
			for i := range items {
				items[i] = plain(v.List().Get(i))
			}
			t[name] = items
		default:
			t[name] = plain(v)
		}
	}
	return t
}

func plain(v protoreflect.Value) any {
	if m, ok := v.Interface().(protoreflect.Message); ok {
		return toTree(m)
	}
	return v.Interface()
}
