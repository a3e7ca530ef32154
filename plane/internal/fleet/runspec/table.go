package runspec

import (
	"encoding/json"
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/tidwall/gjson"

	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/settings"
)

// MaxFile bounds a TOML file.
const MaxFile = 1 << 20

// Table is a TOML table or a JSON object, in file order. One reader thus serves the file and both
// dialects of discovery.
type Table []Member

// Member is a key and its value.
type Member struct {
	Key   string
	Value gjson.Result
}

// TableOf returns an object's members, less those that are null.
func TableOf(object gjson.Result) (t Table) {
	if object.IsObject() {
		object.ForEach(func(key, value gjson.Result) bool {
			if value.Type != gjson.Null {
				t = append(t, Member{key.Str, value})
			}
			return true
		})
	}
	return t
}

// fold makes require-command, require_command and requireCommand one key.
func fold(key string) string {
	return strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(key, "-", ""), "_", ""))
}

// Get returns the value of one of the format's keys, in any of its spellings.
func (t Table) Get(key string) gjson.Result {
	key = fold(key)
	for _, m := range t {
		if fold(m.Key) == key {
			return m.Value
		}
	}
	return gjson.Result{}
}

// named returns the value under a name that the file's author chose, and so is exact.
func (t Table) named(name string) gjson.Result {
	for _, m := range t {
		if m.Key == name {
			return m.Value
		}
	}
	return gjson.Result{}
}

func (t Table) table(key string) Table { return TableOf(t.Get(key)) }

// Texts returns a value, or each of a list, as text.
func Texts(v gjson.Result) (list []string) {
	for _, item := range v.Array() {
		if item.Type == gjson.String {
			list = append(list, item.Str)
		} else {
			list = append(list, item.Raw)
		}
	}
	return list
}

// ReadTOML reads a file as it was saved.
func ReadTOML(file []byte) (Table, error) {
	if len(file) > MaxFile {
		return nil, errors.New("it is larger than 1 MiB")
	}
	root, err := settings.DecodeTOML[map[string]any](file)
	if err != nil {
		return nil, err
	}
	doc, _ := text.Decode(file) // it has just been decoded
	var out strings.Builder
	readOrder(doc).encode(&out, root)
	return TableOf(gjson.Parse(out.String())), nil
}

// order is where each key of a table first appears, which decoding into a map forgets. The first
// of run_as's patterns to match wins, so it matters.
type order struct {
	rank int
	keys map[string]*order
}

func readOrder(doc string) *order {
	var p unstable.Parser
	root := &order{}
	table := root
	for p.Reset([]byte(doc)); p.NextExpression(); {
		if e := p.Expression(); e.Kind == unstable.KeyValue {
			table.note(e)
		} else {
			table = root.enter(e.Key())
		}
	}
	return root
}

func (o *order) enter(key unstable.Iterator) *order {
	for key.Next() {
		o = o.at(string(key.Node().Data))
	}
	return o
}

func (o *order) at(key string) *order {
	if o.keys == nil {
		o.keys = map[string]*order{}
	}
	if o.keys[key] == nil {
		o.keys[key] = &order{rank: len(o.keys)}
	}
	return o.keys[key]
}

func (o *order) note(pair *unstable.Node) {
	inner := o.enter(pair.Key())
	if value := pair.Value(); value.Kind == unstable.InlineTable {
		for pairs := value.Children(); pairs.Next(); {
			if pairs.Node().Kind == unstable.KeyValue {
				inner.note(pairs.Node())
			}
		}
	}
}

// encode writes a decoded TOML value as JSON.
func (o *order) encode(out *strings.Builder, value any) {
	switch v := value.(type) {
	case map[string]any:
		keys := slices.Sorted(maps.Keys(v))
		for _, key := range keys {
			o.at(key)
		}
		slices.SortFunc(keys, func(a, b string) int { return o.at(a).rank - o.at(b).rank })
		out.WriteByte('{')
		for i, key := range keys {
			out.WriteString(comma(i))
			o.encode(out, key)
			out.WriteByte(':')
			o.at(key).encode(out, v[key])
		}
		out.WriteByte('}')
	case []any:
		out.WriteByte('[')
		for i, item := range v {
			out.WriteString(comma(i))
			o.encode(out, item)
		}
		out.WriteByte(']')
	case float64: // keeps its point, from which a type is inferred
		if math.IsNaN(v) {
			out.WriteString("null")
			return
		}
		number := strconv.FormatFloat(max(min(v, math.MaxFloat64), -math.MaxFloat64), 'g', -1, 64)
		if out.WriteString(number); !strings.ContainsAny(number, ".e") {
			out.WriteString(".0")
		}
	default:
		raw, _ := json.Marshal(v) // text, a whole number, a boolean or a time
		out.Write(raw)
	}
}

func comma(i int) string { return ","[:min(i, 1)] }
