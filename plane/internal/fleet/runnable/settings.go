package runnable

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/plane/internal/fleet/hosts"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// secretFor names the secret for a password on a host, or is "". One that names the host itself wins.
func secretFor(s *squadv1.Settings, host, runnable, arg string) (found string) {
	passwords := s.GetRunnables().GetPasswords()
	for _, name := range slices.Sorted(maps.Keys(passwords)) {
		switch p := passwords[name]; {
		case !slices.Contains(p.GetArgs(), runnable+"."+arg):
		case slices.Contains(p.GetHosts(), host):
			return name
		case found == "" && policy.Among(s, host, p.GetHosts()):
			found = name
		}
	}
	return found
}

func (rs *runnables) secrets() []string {
	return slices.Collect(maps.Keys(rs.Settings.Current().GetRunnables().GetPasswords()))
}

func covers(s *squadv1.Settings, d *squadv1.DisabledSettings, host string) bool {
	return (len(d.GetHosts()) == 0 || policy.Among(s, host, d.GetHosts())) && !policy.Among(s, host, d.GetExcept())
}

// disabled refuses a runnable that the plane's own denylist has for a host.
func disabled(s *squadv1.Settings, host, runnable string) error {
	all := s.GetRunnables().GetDisabled()
	for _, glob := range slices.Sorted(maps.Keys(all)) {
		if globMatch(glob, runnable) && covers(s, all[glob], host) {
			return fault.Refused.New("%s", strings.TrimSuffix(runnable+" is disabled by the denylist: "+all[glob].GetReason(), ": "))
		}
	}
	return nil
}

func checkGlob(glob string) error {
	if _, err := path.Match(glob, ""); err != nil || glob == "" || len(glob) > 128 || strings.HasPrefix(glob, "-") || strings.ContainsAny(glob, " \t\r\n\x00/") {
		return fault.Invalid.New("%.80q is neither a runnable's name nor a glob like reboot-*", glob)
	}
	return nil
}

func (rs *runnables) checkSettings(next *squadv1.Settings) error {
	before := rs.Settings.Current().GetRunnables()
	// A name that was good when it was written does not keep its host from being removed.
	checkHosts := func(key string, names, old []string) error {
		for _, name := range names {
			if kind := hosts.Kind(next, name); kind != "host" && kind != "group" && !slices.Contains(old, name) {
				return fmt.Errorf("%s: %.80q is not a host or a group; %s", key, name, show.Hint(name, hosts.Names(next)))
			}
		}
		return nil
	}
	for name, p := range next.GetRunnables().GetPasswords() {
		if _, err := secret.Name(name); err != nil {
			return fmt.Errorf("runnables.passwords goes by the name of a secret: %w", err)
		}
		key := "runnables.passwords." + name
		if len(p.GetArgs()) == 0 || len(p.GetHosts()) == 0 || slices.ContainsFunc(p.GetArgs(), func(arg string) bool { return !strings.Contains(arg, ".") }) {
			return fmt.Errorf(`%s needs both args and hosts, like {args = ["deploy.token"], hosts = ["web"]}`, key)
		}
		if err := checkHosts(key+".hosts", p.GetHosts(), before.GetPasswords()[name].GetHosts()); err != nil {
			return err
		}
	}
	for glob, d := range next.GetRunnables().GetDisabled() {
		if err := checkGlob(glob); err != nil {
			return fmt.Errorf("runnables.disabled: %w", err)
		}
		old := before.GetDisabled()[glob]
		if err := checkHosts("runnables.disabled."+glob, slices.Concat(d.GetHosts(), d.GetExcept()), slices.Concat(old.GetHosts(), old.GetExcept())); err != nil {
			return err
		}
	}
	return nil
}
