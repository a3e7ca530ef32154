package sshdial

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// Login is what the operator named to log in with. If it is empty, or has only a passphrase, the
// route's ssh-agent and key files are tried.
type Login struct {
	IdentityFile              string
	Key, Passphrase, Password string
}

// keyring gathers the keys of one login.
type keyring struct {
	login   Login
	signers []ssh.Signer
	// tried describes each way that was offered or passed over, for the error if the login is refused.
	tried []string
}

// methods returns the ways to log in. They work until ctx ends.
func (k *keyring) methods(ctx context.Context, r *Route) (methods []ssh.AuthMethod, _ error) {
	switch login := k.login; {
	case login.Key != "":
		signer, err := k.parse([]byte(login.Key))
		if err != nil {
			return nil, fmt.Errorf("its stored key %w", err)
		}
		k.signers, k.tried = []ssh.Signer{signer}, []string{"its stored key"}
	case login.IdentityFile != "":
		if err := k.addFile(Expand(login.IdentityFile), r, agentKeys(ctx, r.agent)); err != nil {
			return nil, err
		}
	case login.Password == "":
		// Servers allow few tries, so the keys that the config names go first.
		inAgent := agentKeys(ctx, r.agent)
		for _, file := range r.identities {
			if err := k.addFile(file, r, inAgent); err != nil && !errors.Is(err, fs.ErrNotExist) {
				k.tried = append(k.tried, "not "+err.Error())
			}
		}
		if !r.identitiesOnly && len(inAgent) > 0 {
			k.signers, k.tried = append(k.signers, inAgent...), append(k.tried, "ssh-agent")
		}
	}
	if len(k.signers) > 0 {
		methods = append(methods, ssh.PublicKeys(k.signers...))
	}
	if k.login.Password != "" {
		k.tried = append(k.tried, "its password")
		methods = append(methods, ssh.Password(k.login.Password), ssh.KeyboardInteractive(k.answer))
	}
	return methods, nil
}

// answer gives the password to a server that asks for it the way PAM does.
func (k *keyring) answer(_, _ string, questions []string, echoes []bool) ([]string, error) {
	switch {
	case len(questions) == 0:
		return nil, nil
	case len(questions) == 1 && !echoes[0]:
		return []string{k.login.Password}, nil
	}
	return nil, errors.New("unable to authenticate: it asks for more than a password")
}

func agentKeys(ctx context.Context, socket string) []ssh.Signer {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket) //nolint:forbidigo // a local socket
	if err != nil {
		return nil // as for ssh, no agent is no error
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	signers, _ := agent.NewClient(conn).Signers()
	return signers
}

// addFile adds a key file, with its certificates. One that ssh-agent has needs no passphrase.
func (k *keyring) addFile(file string, r *Route, inAgent []ssh.Signer) error {
	var signer ssh.Signer
	public := readPublic(strings.TrimSuffix(file, ".pub") + ".pub")
	if i := slices.IndexFunc(inAgent, func(s ssh.Signer) bool {
		return public != nil && bytes.Equal(s.PublicKey().Marshal(), public.Marshal())
	}); i >= 0 {
		signer = inAgent[i]
	} else {
		content, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		if signer, err = k.parse(content); err != nil {
			return fmt.Errorf("%s, which %w", file, err)
		}
	}
	for _, name := range append([]string{file + "-cert.pub"}, r.certificates...) {
		if cert, ok := readPublic(name).(*ssh.Certificate); ok {
			if certified, err := ssh.NewCertSigner(cert, signer); err == nil {
				k.signers = append(k.signers, certified)
			}
		}
	}
	k.signers, k.tried = append(k.signers, signer), append(k.tried, file)
	return nil
}

// readPublic returns nil if there is no such key.
func readPublic(file string) ssh.PublicKey {
	content, _ := os.ReadFile(file)
	key, _, _, _, _ := ssh.ParseAuthorizedKey(content)
	return key
}

func (k *keyring) parse(content []byte) (ssh.Signer, error) {
	content = bytes.TrimPrefix(content, []byte("\ufeff"))
	signer, err := ssh.ParsePrivateKey(content)
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		if k.login.Passphrase == "" {
			return nil, errors.New("is locked; add it to ssh-agent, or name a secret as the host's passphrase")
		}
		if signer, err = ssh.ParsePrivateKeyWithPassphrase(content, []byte(k.login.Passphrase)); err != nil {
			return nil, errors.New("is not unlocked by the host's passphrase")
		}
	}
	if err != nil {
		return nil, errors.New("is not a private key in OpenSSH's or PEM form")
	}
	return signer, nil
}
