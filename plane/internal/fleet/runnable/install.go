package runnable

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/squadplane/squad/plane/internal/fleet/hosts"
	"github.com/squadplane/squad/plane/internal/fleet/runspec"
)

// replaceScript puts its input in the place of the file $1, whole or not at all, with the same mode.
const replaceScript = `cp -p "$1" "$1.$$" && cat >"$1.$$" && mv -f "$1.$$" "$1" || { rm -f "$1.$$"; exit 1; }`

// install is one runspec program on one host, which has a denylist of its own.
type install struct {
	*runnables
	host, program string
}

// hostList is what `runspec deny list --json` prints, and what its file contains.
type hostList struct {
	Path     string     `json:"path" toml:"-"`
	Mode     string     `json:"mode" toml:"mode,omitempty"`
	Disabled bool       `json:"disabled" toml:"disabled,omitempty"`
	Reason   string     `json:"reason" toml:"reason,omitempty"`
	Rules    []hostRule `json:"rules" toml:"rule,omitempty"`
}

type hostRule struct {
	Runnables []string `json:"runnables" toml:"runnables,omitempty"`
	Users     []string `json:"users" toml:"users,omitempty"`
	Hosts     []string `json:"hosts" toml:"hosts,omitempty"`
	Reason    string   `json:"reason" toml:"reason,omitempty"`
}

func globMatch(glob, name string) bool {
	matched, _ := path.Match(glob, name)
	return matched
}

func (r hostRule) String() string {
	said := cmp.Or(strings.Join(r.Runnables, ", "), "everything")
	for _, part := range [][2]string{{" for ", strings.Join(r.Users, ", ")}, {" on ", strings.Join(r.Hosts, ", ")}, {", because ", r.Reason}} {
		if part[1] != "" {
			said += part[0] + part[1]
		}
	}
	return said
}

func (l hostList) String() string {
	var denied []string
	if l.Disabled {
		denied = append(denied, hostRule{Reason: l.Reason}.String())
	}
	for _, rule := range l.Rules {
		denied = append(denied, rule.String())
	}
	said := "denies " + cmp.Or(strings.Join(denied, "; "), "nothing")
	if l.Mode != "" && l.Mode != "enforce" {
		said += fmt.Sprintf(" (its mode is %s, so the host stops nothing)", l.Mode)
	}
	return said
}

// call runs a command line, and again as the install's owner or root if it was not permitted.
func (in install) call(ctx context.Context, line string, stdin []byte) (string, error) {
	c := hosts.Command{Line: line, Stdin: stdin, Timeout: askTimeout}
	out, err := in.Hosts.Run(ctx, in.host, c)
	if err == nil && out.Status != 0 && strings.Contains(strings.ToLower(out.Stdout+out.Stderr), "permission denied") {
		var h *runspec.Host
		if h, err = in.facts(ctx, in.host, in.program); err == nil {
			if h.Owner == h.User || h.Owner == "" {
				h.Owner = "root"
			}
			c.Line = hosts.Quote("sudo", "-n", "-u", h.Owner) + " " + line
			out, err = in.Hosts.Run(ctx, in.host, c)
		}
	}
	if err == nil && out.Status != 0 {
		err = failure(out)
	}
	return out.Stdout, err
}

func (in install) deny(ctx context.Context, args ...string) (string, error) {
	return in.call(ctx, word(in.program)+" deny "+hosts.Quote(args...), nil)
}

func (in install) read(ctx context.Context) (l hostList, _ error) {
	printed, err := in.deny(ctx, "list", "--json")
	if err == nil && json.Unmarshal([]byte(printed), &l) != nil {
		err = errors.New("this runspec has no denylist")
	}
	return l, err
}

// apply makes a change, and describes the list as it then stands.
func (in install) apply(ctx context.Context, c change) (string, error) {
	l, err := in.read(ctx)
	if err != nil || c.Action == "list" {
		return l.String(), err
	}
	whole := func(r hostRule) bool {
		return slices.Contains(r.Runnables, c.Runnable) && len(r.Users)+len(r.Hosts) == 0
	}
	if c.Action == "enable" {
		err = in.enable(ctx, l, c.Runnable)
	} else if !slices.ContainsFunc(l.Rules, whole) {
		args := []string{"add", "--runnable", c.Runnable}
		// It must not be read as an option.
		if reason := strings.TrimLeft(c.Reason, "- "); reason != "" {
			args = append(args, "--reason", reason)
		}
		_, err = in.deny(ctx, args...)
	}
	if err == nil {
		l, err = in.read(ctx)
	}
	return l.String(), err
}

// enable takes a name out of the rules that are for every user, and keeps all else.
func (in install) enable(ctx context.Context, l hostList, name string) (err error) {
	if slices.ContainsFunc(l.Rules, func(r hostRule) bool { return slices.Equal(r.Runnables, []string{name}) }) {
		// The rule is removed by name: another host that shares the file may have just changed its
		// number. A failure shows in the list, which is read next.
		_, _ = in.deny(ctx, "remove", "--runnable", name)
		if l, err = in.read(ctx); err != nil {
			return err
		}
	}
	next := l
	next.Rules, next.Disabled = nil, l.Disabled && name != "*"
	edited := next.Disabled != l.Disabled
	for _, rule := range l.Rules {
		if slices.Contains(rule.Runnables, name) && len(rule.Users) == 0 {
			edited, rule.Runnables = true, slices.DeleteFunc(rule.Runnables, func(glob string) bool { return glob == name })
			if len(rule.Runnables) == 0 {
				continue
			}
		}
		next.Rules = append(next.Rules, rule)
	}
	if !edited {
		return nil
	}
	// No release of runspec can edit a rule, and older ones can only clear the whole list, so the file
	// is rewritten.
	file, err := toml.Marshal(map[string]hostList{"denylist": next})
	if err == nil {
		_, err = in.call(ctx, hosts.Quote("sh", "-c", replaceScript, "sh", l.Path), file)
	}
	return err
}
