package llm

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/model/picture"
)

// The strictest of the providers' limits.
const (
	maxIDBytes   = 40
	maxNameBytes = 64
	// Mistral takes ids of exactly this many letters and digits, which suits every other provider too.
	shortIDBytes = 9
)

func notNameRune(r rune) bool {
	return r != '_' && r != '-' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
}

// wireID gives a call an id that the target accepts and that the thread has not used. The same
// history always gets the same ids.
func (t *Thread) wireID(id string) string {
	wire := id
	for n := len(t.sentIDs); ; n++ {
		if _, used := t.sentIDs[wire]; !used && t.target.acceptsID(wire) {
			t.sentIDs[wire] = struct{}{}
			return wire
		}
		wire = fingerprint(id, strconv.Itoa(n))[:shortIDBytes]
	}
}

func (t Target) acceptsID(id string) bool {
	switch {
	case t.Dialect == "mistral":
		return len(id) == shortIDBytes && !strings.ContainsFunc(id, notNameRune) && !strings.ContainsAny(id, "_-")
	case id == "" || len(id) > maxIDBytes:
		return false
	case t.API == Chat && !t.claudeByOpenRouter():
		// Some open models expect their own form, such as "functions.ls:0".
		return id == text.Valid(id)
	}
	return !strings.ContainsFunc(id, notNameRune)
}

func (t Target) claudeByOpenRouter() bool {
	return t.Dialect == "openrouter" && strings.Contains(t.ID, "anthropic/")
}

func wireName(name string) string {
	name = strings.Map(func(r rune) rune {
		if notNameRune(r) {
			return '_'
		}
		return r
	}, name)
	return cmp.Or(text.Head(name, maxNameBytes), "unnamed")
}

// wireArguments returns a JSON object, since providers parse the arguments of past calls.
func wireArguments(arguments string) string {
	arguments = cmp.Or(strings.TrimSpace(text.Valid(arguments)), "{}")
	if arguments[0] != '{' || !json.Valid([]byte(arguments)) {
		quoted, _ := json.Marshal(arguments)
		return `{"invalid_arguments":` + string(quoted) + `}`
	}
	if strings.Contains(arguments, `\ud`) || strings.Contains(arguments, `\uD`) {
		// Half a surrogate pair passes json.Valid but not Anthropic; decoding replaces it.
		var object map[string]any
		decoder := json.NewDecoder(strings.NewReader(arguments))
		decoder.UseNumber()
		_ = decoder.Decode(&object)
		clean, _ := json.Marshal(object)
		return string(clean)
	}
	return arguments
}

// admit returns img under its true media type, or says why the target would refuse it.
func (t Target) admit(img Image) (_ Image, err error) {
	if !t.Vision {
		return img, errors.New("this model cannot see images")
	}
	img.MediaType, _, err = picture.Check(img.Data)
	return img, err
}

// imageTokens is the most that one image can count for.
func (t Target) imageTokens() int64 {
	if strings.Contains(t.ID, "4o-mini") {
		return 50_000 // Its images cost what they do on the larger model, in cheaper tokens.
	}
	return 12_000
}

func (i Image) dataURL() string {
	return "data:" + i.MediaType + ";base64," + base64.StdEncoding.EncodeToString(i.Data)
}
