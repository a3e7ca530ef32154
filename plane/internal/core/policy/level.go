package policy

import (
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/proto/show"
)

// Level says how much of the operator a call needs. A higher one is stricter.
type Level int

// The levels. Off also takes the tool off the list that the model sees.
const (
	Autonomous Level = iota
	Confirm
	Supervised
	Manual
	Off
)

var levelNames = []string{"autonomous", "confirm", "supervised", "manual", "off"}

func (l Level) String() string { return levelNames[l] }

// ParseLevel reads a level's name.
func ParseLevel(name string) (Level, error) {
	name = strings.ToLower(strings.TrimSpace(name))
	if i := slices.Index(levelNames, name); i >= 0 {
		return Level(i), nil
	}
	return Off, fault.Invalid.New("%.40q is not a level; %s", name, show.Hint(name, levelNames))
}
