package hosts

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/fleet/sshdial"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const (
	maxHosts       = 5000
	maxName        = 64
	maxDescription = 500
	// MaxTimeout is the longest that a command may be given.
	MaxTimeout = 24 * time.Hour
)

func timeouts(s *squadv1.Settings) (connect, command time.Duration, _ error) {
	connect, err := settings.Duration("fleet.connect_timeout", s.GetFleet().GetConnectTimeout(), 10*time.Second)
	command, also := settings.Duration("fleet.timeout", s.GetFleet().GetTimeout(), 5*time.Minute)
	return connect, command, errors.Join(err, also)
}

// CheckName says whether a host, group or profile may be called that.
func CheckName(name string) error {
	const first = "abcdefghijklmnopqrstuvwxyz0123456789"
	if name == "" || len(name) > maxName || !strings.Contains(first, name[:1]) || strings.Trim(name, first+"._-") != "" {
		return fmt.Errorf("%.80q cannot be a name: use up to %d lower-case letters, digits, dots, hyphens and underscores", name, maxName)
	}
	return nil
}

// Kind says whether a name is that of a "host", a "group" or a "profile", or is "".
func Kind(s *squadv1.Settings, name string) string {
	if _, ok := s.GetHosts()[name]; ok {
		return "host"
	} else if _, ok := s.GetGroups()[name]; ok {
		return "group"
	} else if _, ok := s.GetProfiles()[name]; ok {
		return "profile"
	}
	return ""
}

// Names returns every host, then every group, then every profile.
func Names(s *squadv1.Settings) []string {
	return slices.Concat(slices.Sorted(maps.Keys(s.GetHosts())), slices.Sorted(maps.Keys(s.GetGroups())), slices.Sorted(maps.Keys(s.GetProfiles())))
}

// Check says what is wrong with the hosts, groups and profiles of some settings.
func Check(next *squadv1.Settings) error {
	if _, _, err := timeouts(next); err != nil {
		return err
	}
	if n := len(next.GetHosts()); n > maxHosts {
		return fmt.Errorf("hosts: there are %d, and the limit is %d", n, maxHosts)
	}
	names, taken := Names(next), map[string]bool{}
	for _, name := range names {
		if err := CheckName(name); err != nil {
			return fmt.Errorf("%ss: %w", Kind(next, name), err)
		}
		if taken[name] {
			return fmt.Errorf("%s is a %s already; hosts, groups and profiles share one set of names", name, Kind(next, name))
		}
		taken[name] = true
	}
	// A name that is left in a list would give its agents whatever is next called that.
	members := func(key string, list, among []string, kinds string) error {
		for _, name := range list {
			if kind := Kind(next, name); kind == "" || !strings.Contains(kinds, kind) {
				return fmt.Errorf("%s.hosts: there is no %s called %.80q; %s (/hosts rm removes a name with every mention of it)", key, kinds, name, show.Hint(name, among))
			}
		}
		return nil
	}
	hosts, groups := len(next.GetHosts()), len(next.GetGroups())
	for _, name := range names {
		var err error
		switch Kind(next, name) {
		case "host":
			err = checkHost(name, next.GetHosts()[name])
		case "group":
			group := next.GetGroups()[name]
			err = cmp.Or(members("groups."+name, group.GetHosts(), names[:hosts], "host"), checkDescription("groups."+name, group.GetDescription()))
		default:
			err = members("profiles."+name, next.GetProfiles()[name].GetHosts(), names[:hosts+groups], "host or group")
		}
		if err != nil {
			return err
		}
	}
	for agent, own := range next.GetAgents() {
		if err := members("agents."+agent, own.GetHosts(), names, "host, group or profile"); err != nil {
			return err
		}
	}
	return nil
}

func checkDescription(key, description string) error {
	if len(description) > maxDescription {
		return fmt.Errorf("%s.description has %d bytes, and the limit is %d", key, len(description), maxDescription)
	}
	return nil
}

func checkHost(name string, h *squadv1.HostSettings) error {
	key := "hosts." + name
	if _, err := sshdial.Parse(cmp.Or(h.GetSsh(), name)); err != nil {
		return fmt.Errorf("%s.ssh: %w", key, err)
	}
	for _, hop := range Hops(h.GetJump()) {
		if _, err := sshdial.Parse(hop); err != nil {
			return fmt.Errorf("%s.jump: %w", key, err)
		}
	}
	for field, value := range map[string]string{"key": h.GetKey(), "passphrase": h.GetPassphrase(), "password": h.GetPassword()} {
		if value != "" && !secret.IsName(value) {
			return fmt.Errorf("%s.%s takes the name of a secret, in capitals; `squad key set NAME` stores its value", key, field)
		}
	}
	if h.GetKey() != "" && h.GetIdentityFile() != "" {
		return fmt.Errorf("%s has both key and identity_file; keep one", key)
	}
	if file := h.GetIdentityFile(); file != "" && !path.IsAbs(sshdial.Expand(file)) {
		return fmt.Errorf("%s.identity_file is the path of a key, starting with / or ~/", key)
	}
	for _, p := range h.GetReadPaths() {
		if !path.IsAbs(p) || strings.ContainsAny(p, "*\x00") {
			return fmt.Errorf("%s.read_paths: %.80q is not the absolute path of a file or folder", key, p)
		}
	}
	for _, p := range h.GetRunspecPaths() {
		if err := CheckRunspecPath(p); err != nil {
			return fmt.Errorf("%s.runspec_paths: %w", key, err)
		}
	}
	return checkDescription(key, h.GetDescription())
}

// CheckRunspecPath says whether p can be the path of a host's runspec program.
func CheckRunspecPath(p string) error {
	if !path.IsAbs(p) && !strings.HasPrefix(p, "~/") || strings.ContainsAny(p, "\n\x00") {
		return fmt.Errorf("%.80q is not a whole path, such as /opt/venvs/ops/bin/runspec", p)
	}
	return nil
}

// Hops splits a host's jump setting.
func Hops(jump string) []string {
	if jump == "none" {
		return nil
	}
	return strings.FieldsFunc(jump, func(r rune) bool { return r == ',' || r == ' ' })
}

// Timeout is how long a command may take, or a transfer stand still, unless its call says otherwise.
func (hs *Hosts) Timeout() time.Duration {
	_, usual, _ := timeouts(hs.Settings.Current()) // checked when they were set
	return usual
}
