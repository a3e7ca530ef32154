package runspec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/squadplane/squad/plane/internal/base/text"
	"github.com/squadplane/squad/plane/internal/core/policy"
)

const (
	maxRunnables = 2000
	maxFiles     = 1000
)

// Host is what reading one install needs to know of its machine.
type Host struct {
	// Bin is the folder that runspec is in. Python says that it has an interpreter too.
	Bin    string
	Python bool
	// Name is the machine's own, User the account that logs in, and Owner that of the install.
	Name, User, Owner string
	// Env is the login's environment, and the names that the install's .runspec_env sets.
	Env map[string]string
	// Read fetches a file.
	Read func(path string) ([]byte, error)

	files map[string]loaded
}

type loaded struct {
	table Table
	err   error
}

func (h *Host) has(variable string) bool {
	_, set := h.Env[variable]
	return set
}

func (h *Host) file(name string) (Table, error) {
	f, known := h.files[name]
	if known {
		return f.table, f.err
	}
	if len(h.files) == maxFiles {
		return nil, fmt.Errorf("the install has over %d TOML files", maxFiles)
	}
	content, err := h.Read(name)
	if err == nil {
		f.table, err = ReadTOML(content)
	}
	if err != nil {
		f.err = fmt.Errorf("%.200s cannot be read: %w", name, err)
	}
	h.files[name] = f
	return f.table, f.err
}

// Discover reads what `runspec local --format json` printed, in Python's dialect or Node's. A
// runnable that cannot be used is left out, and notes say why.
func (h *Host) Discover(output []byte) (found []*Runnable, notes []string, _ error) {
	// A login script may have printed something first.
	listing := bytes.TrimSpace(output)
	for len(listing) > 0 && !opensListing(listing) {
		_, listing, _ = bytes.Cut(listing, []byte("\n"))
	}
	if !json.Valid(listing) {
		if bytes.Contains(output, []byte("No runspec-aware runnables found")) {
			return nil, nil, nil
		}
		return nil, nil, fmt.Errorf("it did not print a list of runnables, but %q", text.Line(string(output), 200))
	}
	entries := gjson.ParseBytes(listing).Array()
	if len(entries) > maxRunnables {
		return nil, nil, fmt.Errorf("it lists %d runnables, and the limit is %d", len(entries), maxRunnables)
	}
	h.files = map[string]loaded{}
	taken := map[string]bool{}
	for _, entry := range entries {
		name := entry.Get("runnable").String()
		r, unread, err := h.runnable(name, entry)
		switch {
		case err != nil:
			notes = append(notes, fmt.Sprintf("%.80s is left out: %s", name, err))
		case taken[name]:
			// Only one of them can own the file in Bin, and there is no telling which.
			notes = append(notes, fmt.Sprintf("%.80s is left out: two packages define it", name))
			found = slices.DeleteFunc(found, func(other *Runnable) bool { return other.Name == name })
		default:
			if found = append(found, r); unread != nil {
				notes = append(notes, fmt.Sprintf("%s may lack its package's defaults: %s", name, unread))
			}
		}
		taken[name] = true
	}
	return found, notes, nil
}

func opensListing(line []byte) bool {
	rest, bracket := bytes.CutPrefix(line, []byte("["))
	rest = bytes.TrimSpace(rest)
	return bracket && len(rest) > 0 && (rest[0] == '{' || rest[0] == ']')
}

// runnable reads an entry of the listing. unread says why its file was needed and not to be had.
func (h *Host) runnable(name string, entry gjson.Result) (_ *Runnable, unread, err error) {
	source, spec := entry.Get("source").String(), TableOf(entry.Get("spec"))
	autonomy, runAs := entry.Get("config_autonomy"), entry.Get("config_run_as")
	python, recent := autonomy.Exists(), runAs.Exists()
	h.User, h.Owner = cmp.Or(entry.Get("user").Str, h.User), cmp.Or(entry.Get("env_owner").Str, h.Owner)

	r := reader{host: h, name: name, folder: path.Dir(source), level: level(autonomy.Str, policy.Confirm)}
	s := scope{file: source}
	config := TableOf(gjson.Parse(`{"run_as":` + cmp.Or(runAs.Raw, "null") + `}`))
	if autonomy.Str == "" || !recent {
		// The file says all that the listing does, and what Node drops or does not resolve.
		var file Table
		if file, unread = h.file(source); unread == nil && !file.named(name).IsObject() {
			unread = fmt.Errorf("%.200s does not define it", source)
		}
		switch {
		case unread == nil:
			spec, config = TableOf(file.named(name)), TableOf(file.named("config"))
			r.level, s.shared = level(config.Get("autonomy-default").String(), policy.Confirm), []Table{config.table("shared-args")}
		case autonomy.Str == "":
			r.level, r.reason = policy.Manual, "its package's default autonomy is not known"
		}
	}
	if recent {
		s.become.User = h.account(gjson.Parse(`"@owner"`))
	}
	if s.become, err = h.become(config, s.become); err != nil {
		return nil, nil, err
	}
	c, err := r.command(name, spec, s)
	if err != nil {
		return nil, nil, err
	}
	spec, _, _ = r.include(spec, s) // it has just worked
	return &Runnable{Command: c, Bin: h.Bin, Python: h.Python, Inherits: python, Hidden: spec.Get("discoverable").Type == gjson.False}, unread, nil
}
