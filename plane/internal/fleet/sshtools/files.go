package sshtools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/pkg/sftp"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
)

type listArgs struct {
	Host    string `json:"host"`
	Path    string `json:"path" jsonschema:"Absolute, or from the account's home."`
	Pattern string `json:"pattern,omitempty" jsonschema:"Such as *.log"`
}

type downloadArgs struct {
	Host string `json:"host"`
	Path string `json:"path"`
	To   string `json:"to,omitempty" jsonschema:"In your workspace; a folder ends in /. Default downloads/HOST/"`
}

type relayArgs struct {
	Host      string `json:"host"`
	Path      string `json:"path"`
	ToHost    string `json:"to_host"`
	To        string `json:"to" jsonschema:"A file, or a folder that exists."`
	Overwrite bool   `json:"overwrite,omitempty"`
}

func (k kit) listTool() *tool.Tool {
	return tool.New(tool.Spec[listArgs]{
		Name: "list_files", Description: "List a folder on an SSH host.", Effects: policy.Effects{Reads: policy.Hosts},
		Summary: func(a listArgs) string { return a.Host + ":" + a.Path },
		Pin: func(_ context.Context, agent string, a listArgs) (_ listArgs, err error) {
			if _, err := path.Match(a.Pattern, ""); err != nil {
				return a, fault.Invalid.New("%.80q is not a pattern such as *.log", a.Pattern)
			}
			a.Host, err = k.Hosts.One(agent, a.Host)
			return a, cmp.Or(err, checkPaths(a.Path))
		},
		AlwaysAsks: outsideReadPaths,
		EffectsOf:  func(_ policy.Turn, a listArgs) policy.Effects { return k.readEffects(a.Host, a.Path) },
		Run: func(ctx context.Context, call tool.Call, a listArgs) (tool.Result, error) {
			return k.each(ctx, call, []string{a.Host}, func(t *transfer, host string) error {
				return k.reading(t, host, a.Path, call.Approved || call.Standing, func(c *sftp.Client, name string) error { return list(t, c, name, a.Pattern) })
			})
		},
	})
}

func (k kit) downloadTool() *tool.Tool {
	return tool.New(tool.Spec[downloadArgs]{
		Name: "download_file", Description: "Copy a file from an SSH host into your workspace.",
		Effects: policy.Effects{Reads: policy.Hosts, Writes: true},
		Summary: func(a downloadArgs) string { return a.Host + ":" + a.Path },
		Pin: func(_ context.Context, agent string, a downloadArgs) (_ downloadArgs, err error) {
			a.Host, err = k.Hosts.One(agent, a.Host)
			return a, cmp.Or(err, checkPaths(a.Path))
		},
		AlwaysAsks: outsideReadPaths,
		EffectsOf:  func(_ policy.Turn, a downloadArgs) policy.Effects { return k.readEffects(a.Host, a.Path) },
		Run: func(ctx context.Context, call tool.Call, a downloadArgs) (tool.Result, error) {
			return k.each(ctx, call, []string{a.Host}, func(t *transfer, host string) error {
				to := cmp.Or(a.To, "downloads/"+host+"/")
				return k.fromHost(t, host, a.Path, call.Approved || call.Standing, func(f file) error { return k.toSandbox(t, call.Agent, to, f) })
			})
		},
	})
}

func replacing(overwrite bool) string {
	if overwrite {
		return ", replacing what is there"
	}
	return ""
}

func (k kit) relayTool() *tool.Tool {
	return tool.New(tool.Spec[relayArgs]{
		Name: "relay_file", Description: "Copy a file from one SSH host to another, without your seeing it. The operator approves each call.",
		Level: policy.Confirm, Effects: changesHosts,
		EffectsOf: func(_ policy.Turn, a relayArgs) policy.Effects {
			return policy.Effects{Hosts: []string{a.Host, a.ToHost}}
		},
		Summary: func(a relayArgs) string {
			return fmt.Sprintf("%s:%s to %s:%s%s", a.Host, a.Path, a.ToHost, a.To, replacing(a.Overwrite))
		},
		Pin: func(_ context.Context, agent string, a relayArgs) (relayArgs, error) {
			var from, to error
			a.Host, from = k.Hosts.One(agent, a.Host)
			a.ToHost, to = k.Hosts.One(agent, a.ToHost)
			return a, cmp.Or(from, to, checkPaths(a.Path, a.To))
		},
		Run: func(ctx context.Context, call tool.Call, a relayArgs) (tool.Result, error) {
			if failed := k.Hosts.ConnectAll(ctx, call, a.Host, a.ToHost); len(failed) > 0 {
				return tool.Result{Source: a.Host + " and " + a.ToHost}, errors.Join(failed...)
			}
			return k.each(ctx, call, []string{a.ToHost}, func(t *transfer, host string) error {
				return k.fromHost(t, a.Host, a.Path, true, func(f file) error {
					return k.Hosts.SFTP(t.ctx, host, func(c *sftp.Client) error { return toHost(t, c, a.To, a.Overwrite, f) })
				})
			})
		},
	})
}

func checkPaths(paths ...string) error {
	for _, p := range paths {
		if p == "" || len(p) > 4096 || strings.Contains(p, "\x00") {
			return fault.Invalid.New("a path has 1 to 4096 bytes, and no NUL")
		}
	}
	return nil
}

// onHost returns a path as SFTP takes it, which knows no ~ and starts in the home.
func onHost(p string) string {
	if p == "~" || strings.HasPrefix(p, "~/") {
		p = "." + p[1:]
	}
	return path.Clean(p)
}

func within(p string, roots []string) bool {
	return slices.ContainsFunc(roots, func(root string) bool {
		return strings.HasPrefix(p+"/", strings.TrimSuffix(path.Clean(root), "/")+"/")
	})
}

const outsideReadPaths = "a path outside the host's read_paths"

func (k kit) readEffects(host, p string) policy.Effects {
	outside := !within(onHost(p), k.Hosts.Host(host).GetReadPaths())
	return policy.Effects{Hosts: []string{host}}.And(policy.ConfirmIf(outside))
}

// reading calls fn with the path to read. Unless anywhere is set, that is where the path really
// leads, which must be under the host's read_paths too.
func (k kit) reading(t *transfer, host, asked string, anywhere bool, fn func(c *sftp.Client, name string) error) error {
	return k.Hosts.SFTP(t.ctx, host, func(c *sftp.Client) error {
		name := onHost(asked)
		if anywhere {
			return fn(c, name)
		}
		actual, err := c.RealPath(name)
		if err != nil {
			return about(asked, err)
		}
		for _, root := range k.Hosts.Host(host).GetReadPaths() {
			if root, err := c.RealPath(root); err == nil && within(actual, []string{root}) {
				return fn(c, actual)
			}
		}
		return fault.Refused.New("%s leads to %q, outside what may be read without asking; name that path, and the operator will be asked", asked, actual)
	})
}
