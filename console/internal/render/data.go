package render

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/squadplane/squad/console/internal/sanitize"
)

const (
	// deepestData is the nesting past which JSON is shown as written.
	deepestData = 6
	longestKey  = 24
	// longestCell is the most bytes of a value that a table's cell could ever show.
	longestCell = 1024
	mostColumns = 64
)

// structured reports whether text is a JSON object or array with something in it.
func structured(text string) bool {
	text = strings.TrimSpace(text)
	return len(text) > 2 && (text[0] == '{' || text[0] == '[') && json.Valid([]byte(text))
}

// dataView lays out JSON: a list of objects as a table, an object as keys and values, and what is
// nested under its key.
type dataView struct {
	block *Block
	sheet *sheet
}

func data(text string, width int) *Block {
	d := dataView{new(Block), newSheet(width)}
	if value := gjson.Parse(text); nested(value) {
		d.value(value, quoted, 0)
	} else {
		d.scalar(value, quoted, quoted)
	}
	d.flush()
	return d.block
}

func (d dataView) flush() {
	d.block.add(d.sheet.rows...)
	d.sheet.rows = nil
}

// member is a value in an object or array.
type member struct {
	key   string
	value gjson.Result
}

func members(parent gjson.Result) (all []member) {
	array := parent.IsArray()
	parent.ForEach(func(key, value gjson.Result) bool {
		if array {
			key.Str = "•"
		}
		all = append(all, member{key.Str, value})
		return true
	})
	return all
}

// nested reports whether v is an object or an array with something in it.
func nested(v gjson.Result) bool {
	return v.Type == gjson.JSON && !strings.ContainsAny(strings.TrimSpace(v.Raw[1:])[:1], "]}")
}

func (d dataView) value(v gjson.Result, lead Row, depth int) {
	all := members(v)
	if v.IsArray() && len(all) > 1 && !slices.ContainsFunc(all, func(m member) bool { return !m.value.IsObject() }) && d.table(all, lead) {
		return
	}
	keys := 0
	for _, m := range all {
		keys = min(max(keys, Label(None, m.key).Width()), longestKey, d.sheet.room()/3)
	}
	gap := columnGap
	if v.IsArray() {
		gap = 1
	}
	for _, m := range all {
		key := slices.Concat(lead, Label(Dim, m.key))
		if nested(m.value) && depth < deepestData {
			d.sheet.add(key)
			d.value(m.value, slices.Concat(lead, indent), depth+1)
			continue
		}
		column := lead.Width() + keys
		d.scalar(m.value, append(key.Pad(column), spaces(gap)), lead.Pad(column+gap))
	}
}

func (d dataView) scalar(v gjson.Result, lead, hang Row) {
	text := v.Str
	if strings.TrimSpace(sanitize.Clean(text)) == "" {
		text = sanitize.Line(v.Raw)
	}
	d.sheet.prose(lead, hang, styleOf(v), text)
}

func styleOf(v gjson.Result) Style {
	switch v.Type {
	case gjson.Null:
		return Dim
	case gjson.Number, gjson.True, gjson.False:
		return number
	}
	return None
}

func cellOf(v gjson.Result) Row {
	text := v.Raw
	if v.Type == gjson.String {
		text = v.Str
	}
	if len(text) > longestCell {
		text = strings.ToValidUTF8(text[:longestCell], "") + "…"
	}
	return Label(styleOf(v), text)
}

// table adds one row for each object, unless not even one column fits.
func (d dataView) table(records []member, lead Row) bool {
	var header []Row
	var natural []int
	var g grid
	columns := map[string]int{}
	for i, record := range records {
		// Numbers are measured in every row, since a number that is cut is another number.
		record.value.ForEach(func(key, value gjson.Result) bool {
			c, known := columns[key.Str]
			if !known {
				c = len(columns)
				columns[key.Str], header = c, append(header, Label(Bold, key.Str))
				natural, g.aligns = append(natural, header[c].Width()), append(g.aligns, right)
			}
			switch {
			case value.Type == gjson.Number:
				natural[c] = max(natural[c], len(value.Raw))
			case i < measuredRows || !known:
				natural[c] = max(natural[c], cellOf(value).Width())
			default:
				natural[c] = max(natural[c], min(len(value.Raw)-2, longestKey))
			}
			if value.Type != gjson.Number && value.Type != gjson.Null {
				g.aligns[c] = left
			}
			return true
		})
	}
	for n := min(len(natural), mostColumns); n > 0 && g.widths == nil; n-- {
		g.widths = share(natural[:n], d.sheet.room()-lead.Width())
	}
	shown := len(g.widths)
	if shown == 0 {
		return false
	}
	d.sheet.add(slices.Concat(lead, g.row(header[:shown])))
	d.sheet.add(slices.Concat(lead, g.rule()))
	d.flush()
	d.block.addLazy(len(records), func(i int) Row {
		cells := make([]Row, shown)
		for _, m := range members(records[i].value) {
			if c := columns[m.key]; c < shown {
				cells[c] = cellOf(m.value)
			}
		}
		return slices.Concat(lead, g.row(cells))
	})
	if hidden := len(header) - shown; hidden > 0 {
		d.sheet.add(slices.Concat(lead, Row{{fmt.Sprintf("… %d more columns in the raw view", hidden), Dim}}))
	}
	return true
}
