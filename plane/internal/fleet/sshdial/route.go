// Package sshdial opens SSH connections as the operator's own ssh would: by their SSH config, their
// keys and their known_hosts.
package sshdial

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/text"
)

// Destination is a parsed [user@]host[:port]. User and Port may be empty.
type Destination struct{ User, Host, Port string }

// Nothing in these can be taken for an option of ssh, or for syntax in a ProxyCommand.
var (
	legalHost = text.Pattern(`^[\w:][\w.:+/-]*$`, 253)
	legalUser = text.Pattern(`^(\w[\w.@+-]*)?$`, 255)
)

// Parse reads [ssh://][user@]host[:port]. Its error leaves the input out, which may contain a
// password.
func Parse(typed string) (d Destination, _ error) {
	d.Host = strings.TrimPrefix(strings.TrimSpace(typed), "ssh://")
	if user, host, ok := strings.CutLast(d.Host, "@"); ok {
		d.User, d.Host = user, host
	}
	if host, port, err := net.SplitHostPort(d.Host); err == nil {
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return d, errors.New("its port is not a number from 1 to 65535")
		}
		d.Host, d.Port = host, port
	}
	d.Host = strings.Trim(d.Host, "[]")
	switch {
	case strings.Contains(d.User, ":"):
		return d, errors.New("leave the password out; store it with `squad key set`, and name it as the host's password")
	case !legalHost(d.Host) || !legalUser(d.User):
		return d, errors.New("it is not [user@]host[:port]")
	}
	return d, nil
}

// Route is how to reach and log in to one server.
type Route struct {
	Destination
	// Jump and ProxyCommand are the SSH config's, or empty.
	Jump, ProxyCommand string

	alias, keyAlias, agent   string
	identities, certificates []string
	identitiesOnly, hashed   bool
	// knownHosts starts with the file that trusted keys are added to.
	knownHosts []string
}

// Address is host:port.
func (r *Route) Address() string { return net.JoinHostPort(r.Host, r.Port) }

// ConfigFile returns the SSH config that a setting names.
func ConfigFile(setting string) string { return Expand(cmp.Or(setting, "~/.ssh/config")) }

// Expand turns a leading ~ into HOME.
func Expand(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	return path
}

// Resolve applies the SSH config to a destination. OpenSSH reads the file, since nothing else gets
// every Match, Include and token right; a plane with no such file needs no ssh.
func Resolve(ctx context.Context, setting string, d Destination) (*Route, error) {
	me, err := user.Current()
	if err != nil {
		return nil, err
	}
	options := map[string][]string{
		"hostname": {strings.ToLower(d.Host)}, "user": {cmp.Or(d.User, me.Username)}, "port": {cmp.Or(d.Port, "22")},
		"identityfile":         {"~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"},
		"globalknownhostsfile": {"/etc/ssh/ssh_known_hosts"},
	}
	if _, err := os.Stat(ConfigFile(setting)); setting != "" || !errors.Is(err, fs.ErrNotExist) {
		if options, err = evaluate(ctx, ConfigFile(setting), d); err != nil {
			return nil, err
		}
	}
	one := func(name string) string { return strings.Join(options[name], " ") }
	r := &Route{
		User: one("user"), Host: one("hostname"), Port: one("port"),
		alias: d.Host, keyAlias: one("hostkeyalias"),
		identitiesOnly: one("identitiesonly") == "yes", hashed: one("hashknownhosts") == "yes",
	}
	tokens := strings.NewReplacer("%%", "%", "%h", r.Host, "%p", r.Port, "%r", r.User, "%n", r.alias, "%u", me.Username, "%d", os.Getenv("HOME"))
	path := func(p string) string {
		// ssh takes ~ from the account, where squadd goes by HOME.
		if rest, ok := strings.CutPrefix(p, me.HomeDir+"/.ssh/"); ok {
			p = "~/.ssh/" + rest
		}
		return Expand(tokens.Replace(os.ExpandEnv(p)))
	}
	r.Jump, r.ProxyCommand = one("proxyjump"), tokens.Replace(one("proxycommand"))
	if r.agent = path(one("identityagent")); r.agent == "" || r.agent == "SSH_AUTH_SOCK" {
		r.agent = os.Getenv("SSH_AUTH_SOCK")
	}
	for _, file := range options["identityfile"] {
		r.identities = append(r.identities, path(file))
	}
	for _, file := range options["certificatefile"] {
		r.certificates = append(r.certificates, path(file))
	}
	// A config that throws keys away is not followed: the check cannot be turned off.
	own := one("userknownhostsfile")
	if own == "" || own == "none" || strings.HasPrefix(own, os.DevNull) {
		own = "~/.ssh/known_hosts"
	}
	for file := range strings.FieldsSeq(own + " " + one("globalknownhostsfile")) {
		r.knownHosts = append(r.knownHosts, path(file))
	}
	return r, nil
}

// evaluate returns the options that ssh would use, by their names in lower case.
func evaluate(ctx context.Context, config string, d Destination) (map[string][]string, error) {
	args := []string{"-G", "-T", "-F", config}
	if d.User != "" {
		args = append(args, "-l", d.User)
	}
	if d.Port != "" {
		args = append(args, "-p", d.Port)
	}
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, "ssh", append(args, "--", d.Host)...)
	cmd.Stderr, cmd.WaitDelay = &complaint, pipeGrace
	out, err := cmd.Output()
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return nil, fmt.Errorf("reading %s needs the ssh program; install OpenSSH's client", config)
	case strings.Contains(complaint.String(), `\357\273\277`):
		return nil, fmt.Errorf("ssh cannot read %s, which starts with a byte order mark; save it as plain UTF-8", config)
	case err != nil:
		return nil, fmt.Errorf("ssh cannot read %s: %s", config, text.Line(cmp.Or(complaint.String(), err.Error()), 300))
	}
	options := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		options[name] = append(options[name], value)
	}
	return options, nil
}
