package sshtools

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"

	"github.com/pkg/sftp"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/policy"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/fleet/hosts"
)

type uploadArgs struct {
	Path      string   `json:"path" jsonschema:"In your workspace."`
	Hosts     []string `json:"hosts" jsonschema:"Hosts or groups."`
	To        string   `json:"to" jsonschema:"A file, or a folder that exists."`
	Overwrite bool     `json:"overwrite,omitempty"`
	content
}

// content identifies the bytes that the card asks about. The file can change while the card waits.
type content struct {
	Size   int64  `json:"size,omitempty"`
	SHA256 string `json:"sha256,omitempty"`
}

func (k kit) uploadTool() *tool.Tool {
	return tool.New(tool.Spec[uploadArgs]{
		Name: "upload_file", Description: "Copy a file from your workspace to SSH hosts. The operator approves each call.",
		Level: policy.Confirm, Effects: changesHosts.And(policy.Effects{Reads: policy.Workspace}),
		EffectsOf: func(_ policy.Turn, a uploadArgs) policy.Effects { return policy.Effects{Hosts: a.Hosts} },
		Summary: func(a uploadArgs) string {
			return fmt.Sprintf("%s to %s on %s%s (%d bytes, sha256 %.16s)", a.Path, a.To, hosts.List(a.Hosts), replacing(a.Overwrite), a.Size, a.SHA256)
		},
		Pin: k.pinUpload, PinnedOnly: []string{"size", "sha256"}, Run: k.upload,
	})
}

func (k kit) pinUpload(ctx context.Context, agent string, a uploadArgs) (_ uploadArgs, err error) {
	a.Hosts, err = k.Hosts.Resolve(agent, a.Hosts...)
	if err = cmp.Or(err, checkPaths(a.Path, a.To)); err != nil || a.SHA256 != "" {
		return a, err
	}
	_, a.content, err = k.copyOut(ctx, agent, a.Path, io.Discard)
	return a, err
}

// copyOut writes a file of the agent's to w, and returns what it was.
func (k kit) copyOut(ctx context.Context, agent, path string, w io.Writer) (f file, c content, err error) {
	hash := sha256.New()
	_, err = k.watched(ctx, func(string) {}, func(t *transfer) error {
		return k.fromSandbox(t, agent, path, func(source file) (err error) {
			f = source
			c.Size, err = io.Copy(io.MultiWriter(w, hash), source)
			return err
		})
	})
	c.SHA256 = hex.EncodeToString(hash.Sum(nil))
	return f, c, err
}

// upload sends a copy that the agent cannot reach, once that is known to be what was approved.
func (k kit) upload(ctx context.Context, call tool.Call, a uploadArgs) (tool.Result, error) {
	kept, err := os.CreateTemp(k.Dir, "upload-")
	if err != nil {
		return tool.Result{}, err
	}
	defer kept.Close()
	if err := os.Remove(kept.Name()); err != nil { // so that a crash leaves nothing behind
		return tool.Result{}, err
	}
	source, now, err := k.copyOut(ctx, call.Agent, a.Path, kept)
	if err != nil {
		return tool.Result{}, err
	}
	if now != a.content {
		return tool.Result{}, fault.Precondition.New("%s is no longer the file that was approved, so nothing was sent; call again to ask about it as it is now", a.Path)
	}
	return k.each(ctx, call, a.Hosts, func(t *transfer, host string) error {
		f, err := t.file(io.NewSectionReader(kept, 0, now.Size), source.name, now.Size, source.mode)
		if err != nil {
			return err
		}
		return k.Hosts.SFTP(t.ctx, host, func(c *sftp.Client) error { return toHost(t, c, a.To, a.Overwrite, f) })
	})
}
