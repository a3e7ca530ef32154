package hosts_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/fleet/hosts"
	"github.com/squadplane/squad/plane/planetest"
	"github.com/squadplane/squad/plane/planetest/sshd"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

func (p *fixture) connects(hosts ...string) {
	p.t.Helper()
	for _, host := range hosts {
		planetest.Must(p.t, p.Connect(p.t.Context(), host))
	}
}

func keygen(t *testing.T, args ...string) {
	t.Helper()
	if out, err := exec.Command("ssh-keygen", args...).CombinedOutput(); err != nil {
		t.Fatalf("ssh-keygen: %v\n%s", err, out)
	}
}

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	planetest.Must(t, err)
	return string(content)
}

func TestKnownHostsIsEnforced(t *testing.T) {
	p := start(t)
	dir := t.TempDir()
	ecdsa, authority := filepath.Join(dir, "ecdsa"), filepath.Join(dir, "authority")
	keygen(t, "-q", "-N", "", "-t", "ecdsa", "-f", ecdsa)
	keygen(t, "-q", "-N", "", "-t", "ed25519", "-f", authority)
	keygen(t, "-q", "-s", authority, "-h", "-I", "web", "-n", "127.0.0.1", ecdsa+".pub")
	servers := map[string]*sshd.Server{}
	for _, name := range []string{"second-type", "certified", "revoked", "new"} {
		servers[name] = sshd.Stranger(t, p.home, "HostKey "+ecdsa, "HostCertificate "+ecdsa+"-cert.pub")
		p.configure("hosts.%s.ssh = %q", name, servers[name].Target)
	}
	at := func(name string) string { return knownhosts.Normalize(servers[name].Addr) }
	revoked := knownhosts.Line([]string{servers["revoked"].Addr}, servers["revoked"].HostKey)
	write(t, p.home.KnownHosts, "\ufeff%s %s a long comment\r\nhalf a line\r\n@cert-authority %s %s%s\n@revoked %[5]s",
		knownhosts.HashHostname(at("second-type")), strings.TrimSpace(read(t, ecdsa+".pub")), at("certified"), read(t, authority+".pub"), revoked)

	p.connects("second-type", "certified")
	p.fails("revoked", "known_hosts:5 revokes")
	fresh := servers["new"]
	p.fails("new", "not trusted yet", ssh.FingerprintSHA256(fresh.HostKey))
	planetest.Lacks(t, fresh.Log(), "Accepted")

	// A yes is for the key that the card showed, whatever the server shows by then.
	scout := tool.Call{Agent: "scout"}
	card := p.AskAboutKeys(scout, "new", "revoked")
	// Two runs of a job meet the key too, and so does a conversation that has since been left.
	job := &squadv1.Origin{Channel: "trigger:ci", Terms: &squadv1.Terms{Fresh: true, Tools: []string{"ssh_run"}}}
	for i, origin := range []*squadv1.Origin{nil, job, job, {Channel: squadv1.SocketChannel}} {
		if again := p.AskAboutKeys(tool.Call{Agent: "scout", Origin: origin, Conversation: uint64(100 + i)}, "new"); card == "" || again != card {
			t.Fatalf("cards %q and %q", card, again)
		}
	}
	planetest.Must(t, fresh.ChangeKey())
	_, err := p.Desk.Approve(card, "")
	planetest.Must(t, err)
	if job.Terms.Conversation = 102; len(p.woken) != 1 || !proto.Equal(p.woken[0].Origin, job) {
		t.Errorf("the yes woke %v", p.woken)
	}
	p.fails("new", "known_hosts:6 has another", "ssh-keygen -f")
	if state, _ := p.State("new"); state != squadv1.HostState_HOST_STATE_CHANGED_KEY || p.AskAboutKeys(scout, "new") != "" {
		t.Errorf("a changed key is %v, or became a question", state)
	}
}

func TestKeysComeFromFilesSecretsAndTheAgent(t *testing.T) {
	p := start(t)
	server := p.host("usual")
	p.connects("usual")
	locked := filepath.Join(p.home.Home, "locked")
	planetest.Must(t, os.Rename(p.home.KeyFile, locked))
	plain := read(t, locked)
	keygen(t, "-q", "-p", "-a", "1", "-N", "open sesame", "-f", locked)
	p.configure("hosts.none.ssh = %q\nhosts.file = {ssh = %[1]q, identity_file = '~/locked'}\nhosts.stored = {ssh = %[1]q, key = 'SSH_KEY'}", server.Target)
	p.fails("none", "refused the login", "there is no key")
	p.fails("file", "is locked")
	p.fails("stored", "SSH_KEY")

	planetest.Must(t, p.Secrets.Set("SSH_KEY", []byte(strings.ReplaceAll(plain, "\n", "\r\n"))))
	planetest.Must(t, p.Secrets.Set("PHRASE", []byte("open sesame")))
	p.configure("hosts.file.passphrase = 'PHRASE'")
	p.connects("file", "stored")

	sockets, err := os.MkdirTemp("", "agent") // short enough for a socket
	planetest.Must(t, err)
	defer os.RemoveAll(sockets)
	t.Setenv("SSH_AUTH_SOCK", filepath.Join(sockets, "s"))
	agent := exec.Command("ssh-agent", "-D", "-a", os.Getenv("SSH_AUTH_SOCK"))
	planetest.Must(t, agent.Start())
	defer func() { _, _ = agent.Process.Kill(), agent.Wait() }()
	write(t, filepath.Join(sockets, "key"), "%s", plain)
	planetest.Eventually(t, "the agent to take the key", func() bool { return exec.Command("ssh-add", filepath.Join(sockets, "key")).Run() == nil })
	p.connects("none")
}

// OpenSSH takes only the passwords of the machine's own accounts, so this server is Go's.
func TestAPasswordGoesOnlyToATrustedServer(t *testing.T) {
	p := start(t)
	signer, err := ssh.ParsePrivateKey([]byte(read(t, p.home.KeyFile)))
	planetest.Must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	planetest.Must(t, err)
	defer listener.Close()
	heard := make(chan string, 8)
	judge := func(user, wanted, password string) error {
		if heard <- password; user != wanted || password != "hunter2" {
			return errors.New("wrong")
		}
		return nil
	}
	config := &ssh.ServerConfig{
		PasswordCallback: func(c ssh.ConnMetadata, password []byte) (*ssh.Permissions, error) {
			return nil, judge(c.User(), "plain", string(password))
		},
		KeyboardInteractiveCallback: func(c ssh.ConnMetadata, ask ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
			answers, _ := ask("", "", []string{"Password: "}, []bool{false})
			return nil, judge(c.User(), "pam", strings.Join(answers, ""))
		},
	}
	config.AddHostKey(signer)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			if _, _, requests, err := ssh.NewServerConn(conn, config); err == nil {
				go ssh.DiscardRequests(requests)
			}
		}
	}()
	planetest.Must(t, p.Secrets.Set("PASSWORD", []byte("hunter2")))
	for _, user := range []string{"plain", "pam", "other"} {
		p.configure("hosts.%s = {ssh = '%[1]s@%s', password = 'PASSWORD'}", user, listener.Addr())
	}
	if p.fails("plain", "not trusted"); len(heard) > 0 {
		t.Fatal("a stranger was sent the password")
	}
	_, err = p.Trust([]*squadv1.HostKey{p.Views([]string{"plain"})[0].GetUnknownKey()})
	planetest.Must(t, err)
	p.connects("plain", "pam")
	p.fails("other", "refused the login as other", "its password")
}

func TestTheSSHConfigGivesAliasesAndJumpHosts(t *testing.T) {
	p := start(t)
	gate, inner := p.host("gate"), sshd.Start(t, p.home)
	included := filepath.Join(p.home.Home, "more.conf")
	write(t, included, "Host bastion\r\n  Port=%s\r\n", gate.Port)
	write(t, filepath.Join(p.home.Home, ".ssh", "config"), `Include %s
Host one two
  ProxyJump bastion
Host piped
  ProxyCommand ssh %s -W %%h:%%p 127.0.0.1
Host round
  ProxyJump about
Host about
  ProxyJump round
Match originalhost one,two,piped exec true
  Port %s
Host *
  HostName 127.0.0.1
  UserKnownHostsFile /dev/null
  GlobalKnownHostsFile /dev/null
  StrictHostKeyChecking no
`, included, strings.Join(gate.Options(), " "), inner.Port)
	p.configure("hosts = {one = {}, two = {}, piped = {}, round = {}, named = {ssh = %q, jump = 'gate'}}", inner.Target)
	for i, host := range []string{"one", "two", "piped", "named"} {
		home := p.run(host, hosts.Command{Line: `printf %s "$HOME"`}).Stdout
		if want := max(1, i); home != inner.Home || gate.Connections() != want {
			t.Errorf("%s is at %s, after %d connections to the gate and not %d", host, home, gate.Connections(), want)
		}
	}
	p.fails("round", "circle")
	p.configure("hosts.strange.ssh = %q", sshd.Stranger(t, p.home).Target)
	p.fails("strange", "not trusted")
	gate.Close()
	p.fails("one", fmt.Sprintf("by way of bastion: %s is unreachable", gate.Addr))
}
