package job

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// Args is a job as a model or a slash command gives it.
type Args struct {
	Prompt       string   `json:"prompt,omitempty" jsonschema:"What to do each time, complete in itself"`
	Runbook      string   `json:"runbook,omitempty" jsonschema:"Instead of a prompt: the id of a runbook to follow"`
	Runnable     string   `json:"runnable,omitempty" jsonschema:"Instead of a prompt: a runnable, run with no model call and no card"`
	Command      string   `json:"command,omitempty" jsonschema:"The runnable's subcommand"`
	Values       Values   `json:"args,omitempty" jsonschema:"The runbook's or runnable's arguments. In a trigger's runnable, {{field}} is that field of the item"`
	On           []string `json:"on,omitempty" jsonschema:"Hosts and groups: the runnable runs on all of them"`
	AnyOf        []string `json:"any_of,omitempty" jsonschema:"Instead of on: it runs on the first of these that is reachable"`
	Tools        []string `json:"tools,omitempty" jsonschema:"If set, no other tool runs"`
	ApproveTools []string `json:"approve_tools,omitempty" jsonschema:"Tools that run without waiting for approval"`
	ApproveHosts []string `json:"approve_hosts,omitempty" jsonschema:"Web hosts that it may reach without asking, and the SSH hosts or groups on which approve_tools apply"`
	Fresh        bool     `json:"fresh,omitempty" jsonschema:"Start each run in an empty conversation"`
	Deliver      string   `json:"deliver,omitempty" jsonschema:"Send the operator the answer: telegram, or a mail address"`
	IgnoreRota   bool     `json:"ignore_rota,omitempty" jsonschema:"Run outside working hours too"`
}

// Values is a JSON object whose numbers keep every digit.
type Values map[string]any

// UnmarshalJSON reads the object.
func (v *Values) UnmarshalJSON(object []byte) error {
	d := json.NewDecoder(bytes.NewReader(object))
	d.UseNumber()
	return d.Decode((*map[string]any)(v))
}

// String gives the object, or "" if it is empty.
func (v Values) String() string {
	if len(v) == 0 {
		return ""
	}
	object, _ := json.Marshal(v) // it came as JSON, or as text
	return string(object)
}

// Job returns the job that the arguments describe. It has no action unless they describe just one.
func (a Args) Job() *squadv1.Job {
	j := &squadv1.Job{
		Tools: a.Tools, ApproveTools: a.ApproveTools, ApproveHosts: a.ApproveHosts,
		Fresh: a.Fresh, Deliver: a.Deliver, IgnoreRota: a.IgnoreRota,
	}
	values, hosts := a.Values.String(), slices.Concat(a.On, a.AnyOf)
	switch placed := len(hosts) > 0 || a.Command != ""; {
	case a.Runbook+a.Runnable == "" && !placed && values == "":
		j.Action = &squadv1.Job_Prompt{Prompt: a.Prompt}
	case a.Prompt+a.Runnable == "" && !placed:
		j.Action = &squadv1.Job_Runbook{Runbook: &squadv1.RunbookCall{Id: a.Runbook, Arguments: values}}
	case a.Prompt+a.Runbook == "" && min(len(a.On), len(a.AnyOf)) == 0:
		j.Action = &squadv1.Job_Runnable{Runnable: &squadv1.RunnableCall{
			Runnable: a.Runnable, Command: a.Command, Arguments: values, Hosts: hosts, Any: len(a.AnyOf) > 0,
		}}
	}
	return j
}

// Option takes the value of a name=value word.
type Option func(value string) error

// Text is an option that takes its value as it is.
func Text(into *string) Option {
	return func(value string) error {
		*into = value
		return nil
	}
}

// Switch is an option that takes yes or no.
func Switch(into *bool) Option {
	return func(value string) error {
		value = strings.ToLower(value)
		if *into = slices.Contains([]string{"yes", "true", "on"}, value); !*into && !slices.Contains([]string{"no", "false", "off"}, value) {
			return fault.Invalid.New("write yes or no")
		}
		return nil
	}
}

func list(into *[]string) Option {
	return func(value string) error {
		*into = append(*into, strings.Split(value, ",")...)
		return nil
	}
}

// Word takes the first word off a line, less any quotes around it.
func Word(line string) (word, rest string) {
	line = strings.TrimSpace(line)
	if end := strings.IndexFunc(line, unicode.IsSpace); end >= 0 {
		line, rest = line[:end], strings.TrimSpace(line[end:])
	}
	return strings.Trim(line, `"'`), rest
}

// setting is name=value or field~pattern at the start of a line. A value with spaces has quotes.
var setting = regexp.MustCompile(`^([A-Za-z_][\w-]*)([=~])(?:"([^"]*)"|'([^']*)'|“([^”]*)”|(\S*))\s*`)

// Read fills a from the end of a command: settings, and then the prompt, as it was typed. more
// has the caller's own options, and match, if not nil, gets the field~pattern words. After a
// runbook or a runnable, a name that is no option is one of its arguments.
func (a *Args) Read(line string, more map[string]Option, match map[string]string) error {
	options := map[string]Option{
		"tools": list(&a.Tools), "approve_tools": list(&a.ApproveTools), "approve_hosts": list(&a.ApproveHosts),
		"fresh": Switch(&a.Fresh), "deliver": Text(&a.Deliver), "ignore_rota": Switch(&a.IgnoreRota),
		"runbook": Text(&a.Runbook), "runnable": Text(&a.Runnable), "command": Text(&a.Command), "on": list(&a.On), "any_of": list(&a.AnyOf),
	}
	maps.Copy(options, more)
	for m := setting.FindStringSubmatch(line); m != nil; m = setting.FindStringSubmatch(line) {
		name, value := optionName(m[1]), m[3]+m[4]+m[5]+m[6]
		switch _, twice := match[name]; {
		case strings.IndexAny(m[6], `"'“`) == 0:
			return fault.Invalid.New("the quotation mark after %.40s is not closed", name)
		case m[2] == "~" && twice:
			return fault.Invalid.New("%.40s has two patterns; join them into one", name)
		case m[2] == "~" && match != nil:
			match[name] = value
		case options[name] == nil && a.Runbook+a.Runnable != "":
			if a.Values == nil {
				a.Values = Values{}
			}
			earlier, _ := a.Values[m[1]].([]string)
			a.Values[m[1]] = append(earlier, value)
		case options[name] == nil:
			return fault.Invalid.New("%.40q is not an option; %s", name, show.Hint(name, slices.Sorted(maps.Keys(options))))
		default:
			if err := options[name](value); err != nil {
				return fault.Invalid.New("%s: %w", name, err)
			}
		}
		line = line[len(m[0]):]
	}
	// A limit that is taken for part of the prompt limits nothing.
	for word := range strings.FieldsSeq(line) {
		m := setting.FindStringSubmatch(word)
		// A digit after a tilde is git's, as in HEAD~1.
		if m != nil && (m[2] == "=" && options[optionName(m[1])] != nil || m[2] == "~" && match != nil && strings.Trim(word[len(m[1]):], "~^0123456789.,") != "") {
			return fault.Invalid.New("%.60s comes after the prompt has begun, at %.30q; put it before, or in backticks if it is part of the prompt", word, line)
		}
	}
	a.Prompt = line
	return nil
}

func optionName(typed string) string { return strings.ReplaceAll(strings.ToLower(typed), "-", "_") }
