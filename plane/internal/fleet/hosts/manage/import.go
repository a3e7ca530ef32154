package manage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/unicode/norm"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/fleet/hosts"
	"github.com/squadplane/squad/plane/internal/fleet/sshdial"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const maxImport = 1 << 20

// listed is a [[host]] of runspec_hosts.toml.
type listed struct {
	Name         string   `toml:"name"`
	SSH          string   `toml:"ssh"`
	Jump         string   `toml:"jump"`
	RunspecPaths []string `toml:"runspec_paths"`
	Group        string   `toml:"group"`
	Profiles     []string `toml:"profiles"`
	IdentityFile string   `toml:"identityFile"`
}

// importer adds hosts to the settings, and notes what it could not keep as given.
type importer struct {
	next *squadv1.Settings
	done *squadv1.ImportHostsResponse
	// labels are the texts that names were made from, by kind and name.
	labels map[string]string
	noted  map[string]bool
}

func (im *importer) note(format string, args ...any) {
	if note := text.Line(fmt.Sprintf(format, args...), 400); !im.noted[note] {
		im.done.Notes, im.noted[note] = append(im.done.Notes, note), true
	}
}

func (m *manager) importFile(saved []byte, agent string) (*squadv1.ImportHostsResponse, error) {
	if len(saved) > maxImport {
		return nil, fault.Invalid.New("the file has %d bytes, and the limit is 1 MiB", len(saved))
	}
	content, err := text.Decode(saved)
	if err != nil {
		return nil, fault.Invalid.New("%w", err)
	}
	var file struct {
		Hosts []listed `toml:"host"`
	}
	var notes []string
	err = toml.NewDecoder(strings.NewReader(content)).DisallowUnknownFields().Decode(&file)
	if extra, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		keys := map[string]bool{}
		for _, e := range extra.Errors {
			keys[strings.Join(e.Key(), ".")] = true
		}
		notes = append(notes, "Not used: "+text.Line(strings.Join(slices.Sorted(maps.Keys(keys)), ", "), 400))
	} else if wrong, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := wrong.Position()
		return nil, fault.Invalid.New("line %d: %w; this takes a runspec_hosts.toml, and with no file reads the SSH config", line, err)
	} else if err != nil {
		return nil, fault.Invalid.New("%w", err)
	}
	if len(file.Hosts) == 0 {
		return nil, fault.Invalid.New("the file has no [[host]] entry; squad's own settings go in with `squad config apply`")
	}
	return m.importHosts(file.Hosts, agent, notes)
}

// importAliases adds each alias by its name alone, so that the SSH config stays the one place for
// its address and keys.
func (m *manager) importAliases(ctx context.Context, agent string) (*squadv1.ImportHostsResponse, error) {
	setting := m.Settings.Current().GetFleet().GetSshConfig()
	aliases, err := sshdial.Aliases(sshdial.ConfigFile(setting))
	if err != nil {
		return nil, fault.Precondition.New("cannot read the SSH config on the plane's machine: %w", err)
	}
	if _, err := sshdial.Resolve(ctx, setting, sshdial.Destination{Host: "localhost"}); err != nil {
		return nil, fault.Precondition.New("%w", err)
	}
	var hosts []listed
	var notes []string
	slices.Sort(aliases)
	for _, alias := range slices.Compact(aliases) {
		if _, err := sshdial.Parse(alias); err != nil {
			notes = append(notes, fmt.Sprintf("Left out %.80q, which is no host name.", alias))
		} else {
			hosts = append(hosts, listed{Name: alias, SSH: alias})
		}
	}
	if len(hosts) == 0 {
		return nil, fault.NotFound.New("%s has no Host line with a plain name", sshdial.ConfigFile(setting))
	}
	return m.importHosts(hosts, agent, notes)
}

func (m *manager) importHosts(hosts []listed, agent string, notes []string) (*squadv1.ImportHostsResponse, error) {
	im := &importer{done: &squadv1.ImportHostsResponse{Notes: notes}, labels: map[string]string{}, noted: map[string]bool{}}
	return im.done, m.Settings.Update(func(next *squadv1.Settings) (err error) {
		im.next = next
		// Hosts have the first pick of names.
		names := make([]string, len(hosts))
		for i, h := range hosts {
			if names[i], err = im.host(h); err != nil {
				return fault.Invalid.New("host %d: %w", i+1, err)
			}
		}
		for i, h := range hosts {
			if err := im.join(names[i], h); err != nil {
				return fault.Invalid.New("host %d: %w", i+1, err)
			}
		}
		return give(agent, without(names, "")...)(next)
	})
}

// name makes a name of a label, such as eu-web of "EU Web".
func (im *importer) name(kind, label string) (string, error) {
	label = strings.TrimSpace(label)
	unaccented := strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Mn, r) {
			return -1
		}
		return r
	}, norm.NFKD.String(tidy(label)))
	name := strings.Join(strings.FieldsFunc(unaccented, func(r rune) bool { return hosts.CheckName("a"+string(r)) != nil }), "-")
	if name = strings.TrimLeft(name, "._-"); hosts.CheckName(name) != nil {
		return "", fmt.Errorf("its %s needs a name of up to 64 characters, with a letter from a to z or a digit, and has %.80q", kind, label)
	}
	if other := hosts.Kind(im.next, name); other != "" && other != kind {
		name += "-" + kind
	}
	if first, taken := im.labels[kind+" "+name]; taken && (kind == "host" || !strings.EqualFold(first, label)) {
		return "", fmt.Errorf("%q and %q would both be the %s %s; rename one", first, label, kind, name)
	}
	if im.labels[kind+" "+name] = label; name != label {
		im.note("The %s %q is called %s.", kind, label, name)
	}
	return name, nil
}

func optional(value string) *string {
	if value = strings.TrimSpace(value); value == "" {
		return nil
	}
	return &value
}

// host adds one, and returns its name, or "" if it is left out.
func (im *importer) host(h listed) (string, error) {
	name, err := im.name("host", h.Name)
	if err != nil {
		return "", err
	}
	host := &squadv1.HostSettings{Ssh: optional(h.SSH), Jump: optional(h.Jump), IdentityFile: optional(h.IdentityFile)}
	if host.Ssh == nil {
		im.note("Left out %s, which has no ssh address: squad runs nothing on its own machine.", name)
		return "", nil
	}
	if old, there := im.next.GetHosts()[name]; there && cmp.Or(old.GetSsh(), name) != host.GetSsh() {
		im.note("Left out %s: a host of that name is here already, with another address.", name)
		return "", nil
	} else if there {
		im.note("%s is here already, and keeps its settings.", name)
		return name, nil
	}
	if file := host.GetIdentityFile(); file != "" && !path.IsAbs(sshdial.Expand(file)) {
		host.IdentityFile = nil
		im.note("%s: the key file %s is no path on the plane's machine; set one with /hosts set %[1]s identity_file=PATH.", name, file)
	}
	for _, p := range h.RunspecPaths {
		if p = strings.TrimSpace(p); hosts.CheckRunspecPath(p) != nil {
			im.note("%s: %q is not a whole path; set it with /hosts set %[1]s runspec=PATH.", name, p)
		} else {
			host.RunspecPaths = with(host.RunspecPaths, p)
		}
	}
	settings.Put(&im.next.Hosts, name, host)
	im.done.Names = append(im.done.Names, name)
	return name, nil
}

// join puts a host in its group and profiles.
func (im *importer) join(host string, h listed) error {
	if host == "" {
		return nil
	}
	if optional(h.Group) != nil {
		name, err := im.name("group", h.Group)
		if err != nil {
			return err
		}
		group := settings.Entry(&im.next.Groups, name)
		group.Hosts = with(group.Hosts, host)
	}
	for _, label := range h.Profiles {
		name, err := im.name("profile", label)
		if err != nil {
			return err
		}
		profile := settings.Entry(&im.next.Profiles, name)
		profile.Hosts = with(profile.Hosts, host)
	}
	return nil
}
