package runspec

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
	"github.com/google/shlex"
	"github.com/tidwall/gjson"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/tool/search"
	"github.com/squadplane/squad/proto/show"
)

const (
	// Prefix goes before the name of an argument that a caller's own, such as host, would hide.
	Prefix = search.Shadowed
	// maxValues stays under what Linux takes as one argument.
	maxValues = 120 << 10
	matchTime = 250 * time.Millisecond
)

var (
	wholeNumber = regexp.MustCompile(`^[-+]?\d+$`)
	decimal     = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)
	booleans    = map[string]string{"true": "true", "yes": "true", "on": "true", "false": "false", "no": "false", "off": "false"}
)

// Values is a call's arguments by name, as text.
type Values map[string][]string

// ReadValues reads a JSON object. Numbers keep their spelling, and null is no value.
func ReadValues(object string) (Values, error) {
	v := Values{}
	if object == "" {
		return v, nil
	}
	parsed := gjson.Parse(object)
	if !json.Valid([]byte(object)) || !parsed.IsObject() {
		return nil, errors.New("the arguments are not a JSON object")
	}
	for _, m := range TableOf(parsed) {
		_, twice := v[m.Key]
		if twice || slices.ContainsFunc(m.Value.Array(), func(item gjson.Result) bool { return item.Type == gjson.JSON || item.Type == gjson.Null }) {
			return nil, fmt.Errorf("%.80s must be given once, as a plain value or a list of them", m.Key)
		}
		v[m.Key] = Texts(m.Value)
	}
	return v, nil
}

// ReadLine reads name=value words, quoted as in a shell, and returns the others. --name alone turns a flag on.
func ReadLine(line string) (v Values, others []string, _ error) {
	// A # must start no comment, which would drop the rest unseen.
	words, err := shlex.Split(strings.ReplaceAll(line, "#", "\x00"))
	if err != nil {
		return nil, nil, fault.Invalid.New("a quote is not closed")
	}
	v = Values{}
	for _, word := range words {
		word = strings.ReplaceAll(word, "\x00", "#")
		bare, dashed := strings.CutPrefix(word, "--")
		switch name, value, given := strings.Cut(bare, "="); {
		case given:
			v[name] = append(v[name], value)
		case dashed:
			v[name] = append(v[name], "true")
		default:
			others = append(others, word)
		}
	}
	return v, others, nil
}

// String gives the values as name=value words, for people.
func (v Values) String() string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(v)) {
		for _, value := range v[name] {
			if quoted := strconv.Quote(value); value == "" || quoted != `"`+value+`"` || strings.ContainsAny(value, " '") {
				value = quoted
			}
			words = append(words, name+"="+value)
		}
	}
	return strings.Join(words, " ")
}

// Find returns the argument that a caller means by a name.
func (args Args) Find(name string) (Arg, bool) {
	bare := strings.TrimPrefix(name, Prefix)
	for _, same := range []func(Arg) bool{
		func(a Arg) bool { return a.Name == name },
		func(a Arg) bool { return a.Name == bare },
		func(a Arg) bool { return fold(a.Name) == fold(bare) },
	} {
		if i := slices.IndexFunc(args, same); i >= 0 {
			return args[i], true
		}
	}
	return Arg{}, false
}

// Check returns the values under their arguments' own names, if each fits. An empty list is no value.
func (args Args) Check(given Values) (Values, error) {
	checked, size := Values{}, 0
	for _, name := range slices.Sorted(maps.Keys(given)) {
		a, known := args.Find(name)
		switch {
		case !known:
			return nil, fmt.Errorf("there is no argument %.80q; %s", name, args.hint(name))
		case a.Type == Password:
			return nil, fmt.Errorf("%s is a password, which only ever comes from a stored secret", a.Name)
		case checked[a.Name] != nil || len(given[name]) > 1 && !a.List():
			return nil, fmt.Errorf("%s takes one value", a.Name)
		}
		for _, value := range given[name] {
			if size += len(a.Name) + len(value) + 1; size > maxValues {
				return nil, fmt.Errorf("the arguments have over %d KiB; put the rest in a file", maxValues>>10)
			}
			value, err := a.Check(value)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", a.Name, err)
			}
			checked[a.Name] = append(checked[a.Name], value)
		}
	}
	return checked, nil
}

func (args Args) hint(typed string) string {
	var names []string
	for _, a := range args {
		if a.Type != Password {
			names = append(names, a.Name)
		}
	}
	if len(names) == 0 {
		return "it takes none"
	}
	return show.Hint(typed, names)
}

// Check returns one value as it is passed on, if it fits. Only a boolean's spelling changes.
func (a Arg) Check(value string) (string, error) {
	shown := fmt.Sprintf("%.80q", value)
	if a.Type == Password {
		shown = "the secret"
	}
	number, err := strconv.ParseFloat(value, 64)
	numeric := err == nil && decimal.MatchString(value)
	length := int64(utf8.RuneCountInString(value))
	switch {
	case strings.Contains(value, "\x00"):
		return "", errors.New("a value cannot hold a NUL byte")
	case a.Type == Flag || a.Type == Bool:
		if truth := booleans[strings.ToLower(value)]; truth != "" {
			return truth, nil
		}
		return "", fmt.Errorf("%s is neither true nor false", shown)
	case a.Type == Int && !wholeNumber.MatchString(value):
		return "", fmt.Errorf("%s is not a whole number", shown)
	case a.Type == Float && !numeric:
		return "", fmt.Errorf("%s is not a number", shown)
	case len(a.Options) > 0 && !slices.Contains(a.Options, value):
		return "", fmt.Errorf("%s is not one of its options; %s", shown, show.Hint(value, a.Options))
	case len(a.Range) == 2 && (a.Type == Int || a.Type == Float) && (number < a.Range[0] || number > a.Range[1] || math.IsInf(number, 0)):
		return "", fmt.Errorf("%s is not between %v and %v", shown, a.Range[0], a.Range[1])
	case a.Type != Str && a.Type != Password:
	case length < a.MinLength:
		return "", fmt.Errorf("%s has fewer than %d characters", shown, a.MinLength)
	case a.MaxLength > 0 && length > a.MaxLength:
		return "", fmt.Errorf("%s has more than %d characters", shown, a.MaxLength)
	case a.Pattern != "":
		// A pattern that only Python can read is left to the runnable, which checks it too.
		if matched, err := fullMatch(a.Pattern, value); errors.Is(err, regexp2.ErrMatchTimeout) {
			return "", fmt.Errorf("%s takes too long to match against %.200s", shown, a.Pattern)
		} else if err == nil && !matched {
			return "", fmt.Errorf("%s does not match %.200s", shown, a.Pattern)
		}
	}
	return value, nil
}

// compile reads a Python pattern for whole values. Go's own regexp has no lookahead, which real files use.
func compile(pattern string) (*regexp2.Regexp, error) {
	return regexp2.Compile(`\A(?:` + strings.ReplaceAll(pattern, "(?P<", "(?<") + `)\z`)
}

// ValidPattern says whether values can be checked against a pattern.
func ValidPattern(pattern string) bool {
	_, err := compile(pattern)
	return err == nil
}

func fullMatch(pattern, value string) (bool, error) {
	re, err := compile(pattern)
	if err != nil {
		return false, err
	}
	re.MatchTimeout = matchTime
	return re.MatchString(value)
}
