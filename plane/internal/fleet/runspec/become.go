package runspec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/google/shlex"
	"github.com/tidwall/gjson"

	"github.com/squadplane/squad/plane/internal/base/text"
)

var (
	methods     = []string{"sudo", "pbrun", "dzdo", "su"}
	accountName = text.Pattern(`^[^\s\x00-][^\s\x00]*$`, 128)
)

// Become is an escalation. Without a User there is none.
type Become struct {
	User   string   `json:"user,omitempty"`
	Method string   `json:"method,omitempty"`
	Flags  []string `json:"flags,omitempty"`
}

// become returns b, changed by what a table says.
func (h *Host) become(t Table, b Become) (_ Become, err error) {
	if runAs := t.Get("run_as"); runAs.Exists() {
		b.User = h.account(runAs)
	}
	// Python's listing says sudo of every command that names no method.
	if method := t.Get("become_method").String(); method != "" && method != "sudo" {
		b.Method = method
	}
	if flags := t.Get("become_flags"); flags.IsArray() {
		b.Flags = Texts(flags)
	} else if flags.Exists() {
		if b.Flags, err = shlex.Split(flags.String()); err != nil {
			return b, fmt.Errorf("become_flags: %w", err)
		}
	}
	switch {
	case b.Method != "" && !slices.Contains(methods, b.Method):
		return b, fmt.Errorf("become_method is %.40q, and not one of %s", b.Method, strings.Join(methods, ", "))
	case b.User != "" && !accountName(b.User):
		return b, fmt.Errorf("run_as is %.40q, which cannot be an account", b.User)
	}
	return b, nil
}

// account resolves a run_as on the host. It is empty for the account that logs in.
func (h *Host) account(runAs gjson.Result) string {
	name := runAs.String()
	if runAs.IsObject() {
		name = h.choose(TableOf(runAs))
	}
	if variable, ok := strings.CutPrefix(name, "$"); ok {
		name = h.Env[strings.Trim(variable, "{}")]
	}
	if name == "@owner" {
		if name = h.Owner; name == "root" {
			return ""
		}
	}
	if name == h.User {
		return ""
	}
	return name
}

func (h *Host) choose(t Table) string {
	if exact := t.table("hosts").named(h.Name); exact.Exists() {
		return exact.String()
	}
	for _, m := range t.table("patterns") {
		if matched, err := fullMatch(m.Key, h.Name); err == nil && matched {
			return m.Value.String()
		}
	}
	return t.Get("default").String()
}

// Wrap returns the words that run argv as the account. quote makes words into a POSIX command line.
func (b Become) Wrap(argv []string, quote func(...string) string) []string {
	method := cmp.Or(b.Method, "sudo")
	switch {
	case b.User == "":
		return argv
	case method == "su":
		return slices.Concat([]string{method}, b.Flags, []string{"-c", quote(argv...), b.User})
	case method == "sudo": // -n, because nobody is there to type a password
		return slices.Concat([]string{method, "-n"}, b.Flags, []string{"-u", b.User}, argv)
	}
	return slices.Concat([]string{method}, b.Flags, []string{"-u", b.User}, argv)
}
