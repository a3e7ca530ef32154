package manage

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/shlex"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/redact"
	"github.com/squadplane/squad/plane/internal/core/command"
	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/plane/internal/core/settings"
	"github.com/squadplane/squad/plane/internal/fleet/hosts"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

const help = `/hosts add NAME [USER@HOST[:PORT]] [OPTION=VALUE …] adds one and gives it to this agent
/hosts set NAME OPTION=VALUE … changes one; the options are %s
/hosts give|take|check|rm NAME…, /hosts group|profile NAME MEMBER…, /hosts import (from the SSH config)`

var verbs = []string{"add", "set", "give", "take", "check", "group", "profile", "import", "rm"}

var optionNames = []string{"ssh", "runspec", "group", "description", "identity_file", "key", "passphrase", "password", "jump", "shell", "read"}

// command returns /hosts.
func (m *manager) command() command.Command {
	return command.Command{
		Name: "hosts", Usage: "[add|set|give|take|check|group|profile|import|rm …]", Summary: "the SSH hosts it reaches, and the others",
		Run: m.run, Complete: m.complete, Mask: mask,
		Question: func(c command.Call) string {
			if c.Arg(0) != "rm" || len(c.Args) < 2 || known(m.Settings.Current(), c.Arg(1)) != nil {
				return ""
			}
			return "Remove " + strings.Join(c.Args[1:], ", ") + ", for every agent?"
		},
	}
}

func (m *manager) run(ctx context.Context, c command.Call) (string, error) {
	names := strings.Fields(strings.ReplaceAll(tidy(c.AfterVerb()), ",", " "))
	change := m.Settings.Update
	switch verb := c.Arg(0); {
	case verb == "" || verb == "list" || verb == "ls":
		return m.overview(c.Agent), nil
	case verb == "check":
		hostNames, err := m.named(names)
		return m.verdict(ctx, hosts.By(c.Agent), hostNames...), err
	case verb == "import" && len(names) > 0:
		return "", fault.Invalid.New("/hosts import reads the plane's SSH config; for a file, run `squad hosts import FILE`")
	case verb == "import":
		done, err := m.importAliases(ctx, "")
		added := fmt.Sprintf("Added %s. /hosts give NAME lets %s reach one.", cmp.Or(strings.Join(done.GetNames(), ", "), "nothing"), c.Agent)
		return strings.Join(append([]string{added}, done.GetNotes()...), "\n"), err
	case len(names) == 0:
	case verb == "add" || verb == "set":
		return m.save(ctx, c)
	case verb == "give":
		if err := change(give(c.Agent, names...)); err != nil {
			return "", err
		}
		hostNames, _ := m.named(names) // an empty group has none
		return join(fmt.Sprintf("%s holds %s.", c.Agent, strings.Join(names, ", ")), m.verdict(ctx, hosts.By(c.Agent), hostNames...)), nil
	case verb == "take":
		return fmt.Sprintf("%s no longer holds %s.", c.Agent, strings.Join(names, ", ")), change(take(c.Agent, names...))
	case verb == "rm":
		return "Removed " + strings.Join(names, ", ") + ".", change(func(next *squadv1.Settings) (err error) {
			for _, name := range names {
				err = cmp.Or(err, remove(name)(next))
			}
			return err
		})
	case (verb == "group" || verb == "profile") && len(names) > 1:
		return fmt.Sprintf("The %s %s is %s.", verb, names[0], strings.Join(names[1:], ", ")), change(func(next *squadv1.Settings) error {
			if verb == "group" {
				settings.Entry(&next.Groups, names[0]).Hosts = names[1:]
			} else {
				settings.Entry(&next.Profiles, names[0]).Hosts = names[1:]
			}
			return nil
		})
	}
	return "", command.ErrUsage
}

func join(parts ...string) string { return strings.Join(without(parts, ""), "\n") }

func (m *manager) overview(agent string) string {
	s := m.Settings.Current()
	label := map[bool]string{true: "held", false: "not held"}
	var rows []string
	for _, h := range m.Hosts.Views(m.Hosts.Given(hosts.Operator)) {
		rows = append(rows, strings.Join([]string{h.GetName(), label[slices.Contains(h.GetHolders(), agent)], h.GetSummary(), cmp.Or(h.GetSettings().GetSsh(), h.GetName())}, "\t"))
	}
	for _, name := range hosts.Names(s)[len(s.GetHosts()):] {
		members := slices.Concat(s.GetGroups()[name].GetHosts(), s.GetProfiles()[name].GetHosts())
		rows = append(rows, strings.Join([]string{name, label[slices.Contains(hosts.AgentsWith(s, name), agent)], hosts.Kind(s, name), strings.Join(members, ", ")}, "\t"))
	}
	return join(cmp.Or(command.Columns(rows), "There are no hosts yet."), fmt.Sprintf(help, strings.Join(optionNames, ", ")))
}

// save is add and set.
func (m *manager) save(ctx context.Context, c command.Call) (string, error) {
	words, err := shlex.Split(c.Rest)
	if err != nil || len(words) < 2 {
		return "", fault.Invalid.New("a quote is left open")
	}
	name, options := tidy(words[1]), words[2:]
	if strings.Contains(name, "@") {
		return "", fault.Invalid.New("the name comes first: /hosts add NAME USER@HOST")
	}
	if len(options) > 0 && !strings.Contains(options[0], "=") {
		options[0] = "ssh=" + options[0]
	}
	err = m.Settings.Update(func(next *squadv1.Settings) error {
		if c.Arg(0) == "add" {
			if err := add(name, nil, nil, c.Agent, false)(next); err != nil {
				return err
			}
		} else if hosts.Kind(next, name) != "host" {
			return fault.NotFound.New("there is no host called %.80q; %s", name, show.Hint(name, slices.Sorted(maps.Keys(next.GetHosts()))))
		}
		// An option that is given twice adds to its list.
		values := map[string][]string{}
		for _, word := range options {
			option, value, paired := strings.Cut(word, "=")
			if option = tidy(option); !paired || !slices.Contains(optionNames, option) {
				return fault.Invalid.New("write OPTION=VALUE, with one of %s", strings.Join(optionNames, ", "))
			}
			values[option] = append(values[option], value)
			if err := set(next, name, option, strings.Join(values[option], ",")); err != nil {
				return err
			}
		}
		return cmp.Or(hosts.Check(next), m.needSecret(name, next.GetHosts()[name]))
	})
	if err != nil {
		return "", err
	}
	return m.verdict(ctx, hosts.By(c.Agent), name), nil
}

// set gives a host's option a value, or with none returns it to its default.
func set(next *squadv1.Settings, name, option, value string) error {
	h, list := next.GetHosts()[name], without(strings.Split(value, ","), "")
	texts := map[string]**string{
		"ssh": &h.Ssh, "description": &h.Description, "identity_file": &h.IdentityFile,
		"key": &h.Key, "passphrase": &h.Passphrase, "password": &h.Password, "jump": &h.Jump,
	}
	switch option {
	case "runspec":
		h.RunspecPaths = list
	case "read":
		h.ReadPaths = list
	case "group":
		place(next, name, list)
	case "shell":
		on, ok := map[string]bool{"on": true, "true": true, "off": false, "false": false}[tidy(value)]
		if !ok {
			return fault.Invalid.New("write shell=on or shell=off")
		}
		h.Shell = &on
	default:
		*texts[option] = optional(value)
	}
	return nil
}

func (m *manager) needSecret(host string, h *squadv1.HostSettings) error {
	missing := func(name string) bool {
		return name != "" && m.Secrets.Source(name) == squadv1.SecretSource_SECRET_SOURCE_UNSPECIFIED
	}
	switch {
	case missing(h.GetKey()):
		return fault.Precondition.New("there is no secret called %[1]s; store the private key first: squad key set %[1]s < FILE", h.GetKey())
	case missing(h.GetPassphrase()):
		return &command.NeedSecret{Name: h.GetPassphrase(), Why: fmt.Sprintf("%s unlocks the key of %s.", h.GetPassphrase(), host)}
	case missing(h.GetPassword()):
		return &command.NeedSecret{Name: h.GetPassword(), Why: fmt.Sprintf("%s is the password of the account on %s.", h.GetPassword(), host)}
	}
	return nil
}

// mask keeps out of the log a password that was typed where its name belongs, and all after it.
func mask(c command.Call) string {
	for i, word := range c.Args {
		option, value, _ := strings.Cut(word, "=")
		credential := slices.Contains([]string{"key", "passphrase", "password"}, tidy(option)) && !secret.IsName(value)
		if user, _, at := strings.Cut(strings.Replace(word, "ssh://", "", 1), "@"); credential || at && strings.Contains(user, ":") {
			return strings.Join(append(slices.Clone(c.Args[:i]), redact.Mark), " ")
		}
	}
	return c.Rest
}

func (m *manager) complete(c command.Call) (list []*squadv1.Completion) {
	s := m.Settings.Current()
	switch verb := c.Arg(0); {
	case verb == "":
		return command.Words(verbs...)
	case verb == "take":
		return command.Words(s.GetAgents()[c.Agent].GetHosts()...)
	case verb == "add" || verb == "import" || verb == "set" && len(c.Args) > 1:
		return nil
	}
	for _, name := range hosts.Names(s) {
		list = append(list, &squadv1.Completion{Word: name, Note: hosts.Kind(s, name)})
	}
	return list
}
