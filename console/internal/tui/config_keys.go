package tui

import (
	"context"
	"time"

	"github.com/squadplane/squad/console/internal/render"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

func (c *console) keysSection() section {
	return section{name: "keys", load: func(ctx context.Context) ([]item, error) {
		list, err := c.plane.ListSecrets(ctx, &pb.ListSecretsRequest{})
		items := []item{remark("Keys are stored encrypted. Nothing shows one again, and no agent sees one.")}
		for _, s := range list.GetSecrets() {
			items = append(items, c.keyItem(s))
		}
		return append(items, adder("key", func() { c.askKey("", "", nil) })), err
	}}
}

func (c *console) keyItem(s *pb.Secret) item {
	it := item{cells: []string{s.GetName()}, about: "From squadd's environment. A key stored under this name would win."}
	it.state, it.style = keySource(s.GetSource())
	it.paste = func(key string) { c.askKey(s.GetName(), key, nil) }
	it.actions = []action{{label: "replace", run: func() { it.paste("") }}}
	if s.GetSource() == pb.SecretSource_SECRET_SOURCE_STORE {
		it.about = "Stored " + s.GetUpdated().AsTime().Local().Format(time.DateTime)
		it.actions = append(it.actions, c.remover("the key "+s.GetName(), call(c.plane.DeleteSecret, &pb.DeleteSecretRequest{Name: s.GetName()})))
	}
	return it
}

// keySource words where a key comes from.
func keySource(source pb.SecretSource) (string, render.Style) {
	switch source {
	case pb.SecretSource_SECRET_SOURCE_STORE:
		return "stored", render.Green
	case pb.SecretSource_SECRET_SOURCE_ENVIRONMENT:
		return "environment", render.Green
	}
	return "no key", render.Dim
}

func (c *console) askKey(name, value string, done func()) { c.ask(c.keyForm(name, value, done)) }

// keyForm stores a secret. Without a name, it asks for that too.
func (c *console) keyForm(name, value string, done func()) *form {
	return &form{
		title: "store a key", done: done,
		fields: []field{
			{label: "name", value: name, fixed: name != "", help: "Spelled like an environment variable, such as GITHUB_TOKEN"},
			{label: "key", value: value, masked: true, help: "Paste it. It is stored encrypted, and never shown."},
		},
		submit: func(ctx context.Context, v answers) error { return c.storeKey(ctx, v["name"], v["key"]) },
	}
}

func (c *console) storeKey(ctx context.Context, name, value string) error {
	return call(c.plane.SetSecret, &pb.SetSecretRequest{Name: name, Value: []byte(value)})(ctx)
}
