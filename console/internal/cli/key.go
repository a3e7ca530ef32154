package cli

import (
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"github.com/squadplane/squad/console/internal/sanitize"
	"github.com/squadplane/squad/console/internal/tty"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

func keyCommand() *command {
	return &command{name: "key", args: "set|rm|ls", summary: "Keep secrets, such as a model provider's key", sub: []*command{
		{
			name: "set", args: "NAME", summary: "Store a secret read from standard input", least: 1, most: unlimited, run: runKeySet, complete: first(providerKeys),
			detail: "At a terminal it is asked for and not shown. It is never an argument, which others could see.",
		},
		{name: "rm", args: "NAME", summary: "Remove a stored secret", least: 1, most: 1, run: runKeyRm, complete: first(storedKeys)},
		{name: "ls", summary: "List the secrets by name", run: runKeyLs},
	}}
}

func runKeySet(s *session) error {
	name := s.arg(0)
	if len(s.args) > 1 || strings.Contains(name, "=") {
		return s.command.misuse("give only the name; the value is read from standard input, to keep it out of the shell's history")
	}
	var value string
	var err error
	if tty.Is(os.Stdin) {
		value, err = tty.Secret(s.ctx, "Value of "+sanitize.Line(name)+" (not shown): ")
	} else {
		value, err = tty.ReadText(os.Stdin)
	}
	if errors.Is(err, io.EOF) {
		return errors.New("nothing was stored")
	}
	if err != nil {
		return err
	}
	r, err := s.plane.SetSecret(s.ctx, &pb.SetSecretRequest{Name: name, Value: []byte(value)})
	return s.conclude(err, r.GetSecret(), "Stored %s.", r.GetSecret().GetName())
}

func runKeyRm(s *session) error {
	r, err := s.plane.DeleteSecret(s.ctx, &pb.DeleteSecretRequest{Name: s.arg(0)})
	return s.conclude(err, r, "Removed %s.", strings.ToUpper(s.arg(0)))
}

func runKeyLs(s *session) error {
	const none = "There are no secrets yet. Store one with squad key set NAME."
	r, err := s.plane.ListSecrets(s.ctx, &pb.ListSecretsRequest{})
	if err == nil {
		list(s, r.GetSecrets(), none, []string{"NAME", "SOURCE"}, keyRow)
	}
	return err
}

func keyRow(secret *pb.Secret) []string {
	if secret.GetSource() != pb.SecretSource_SECRET_SOURCE_STORE {
		return []string{secret.GetName(), "squadd's environment"}
	}
	return []string{secret.GetName(), "stored " + secret.GetUpdated().AsTime().Local().Format(time.DateTime)}
}

func storedKeys(s *session) (names []string) {
	r, _ := s.plane.ListSecrets(s.ctx, &pb.ListSecretsRequest{})
	for _, secret := range r.GetSecrets() {
		if secret.GetSource() == pb.SecretSource_SECRET_SOURCE_STORE {
			names = append(names, secret.GetName())
		}
	}
	return names
}

func providerKeys(s *session) (names []string) {
	r, _ := s.plane.ListProviders(s.ctx, &pb.ListProvidersRequest{})
	for _, provider := range r.GetProviders() {
		if provider.GetKey() != "" {
			names = append(names, provider.GetKey())
		}
	}
	return names
}
