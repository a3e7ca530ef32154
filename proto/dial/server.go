package dial

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/squadplane/squad/proto/statedir"
)

const (
	serverName = "server.json"
	// ServerWord starts the command lines that one squad gives another over ssh.
	ServerWord = "__server"
)

// Server is another machine that a plane is on, reached with the system's ssh.
type Server struct {
	// Host is ssh's destination, and Config a file to read in place of ~/.ssh/config.
	Host   string `json:"host"`
	Config string `json:"ssh_config,omitempty"`
	// State is the state directory there. Its bin folder contains squad.
	State string `json:"state"`
	// Local is the state directory here, which remembers the server.
	Local string `json:"-"`
}

// Remembered returns the server that a state directory stands for, or nil if its plane is here.
func Remembered(stateDir string) (*Server, error) {
	s, err := statedir.Load[Server](filepath.Join(stateDir, serverName))
	if s == nil {
		return nil, err
	}
	if s.Local = stateDir; s.Host == "" || s.State == "" {
		return nil, fmt.Errorf("%s lacks a host or a state; delete it and run squad connect", filepath.Join(stateDir, serverName))
	}
	return s, nil
}

// Remember sends every later connection of s.Local to s.
func (s *Server) Remember() error { return statedir.Save(filepath.Join(s.Local, serverName), s) }

// Forget undoes Remember.
func Forget(stateDir string) error { return statedir.Remove(filepath.Join(stateDir, serverName)) }

// Bin is the folder of the programs on the server.
func (s *Server) Bin() string { return path.Join(s.State, "bin") }

// shared is the socket of the one ssh connection that all commands share, which spares each a
// handshake and the operator a password.
func (s *Server) shared() string {
	sum := sha256.Sum256([]byte(s.Host + "\x00" + s.Config))
	return filepath.Join(s.Local, fmt.Sprintf("ssh-%x", sum[:3]))
}

func (s *Server) loggedIn() bool {
	conn, err := net.DialTimeout("unix", s.shared(), time.Second)
	return err == nil && conn.Close() == nil
}

// Login opens the shared connection, unless it is open. Only here may ssh ask for a password or
// about a host key: call it before taking over the terminal.
func (s *Server) Login(ctx context.Context) error {
	if s.loggedIn() {
		return nil
	}
	// ssh first binds the socket under a temporary name, which is 17 characters longer.
	if err := fits(s.shared() + strings.Repeat("x", 17)); err != nil {
		return err
	}
	cmd := s.ssh(ctx, nil, "true")
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("cannot log in to %s (%w); see that `ssh %[1]s` works, or choose another place with squad connect", s.Host, err)
	}
	return nil
}

// Command returns ssh, set to run argv on the server without asking anything.
func (s *Server) Command(ctx context.Context, argv ...string) *exec.Cmd {
	return s.ssh(ctx, []string{"BatchMode=yes"}, argv...)
}

// Squad is Command for one of the commands under ServerWord.
func (s *Server) Squad(ctx context.Context, args ...string) *exec.Cmd {
	return s.Command(ctx, append([]string{path.Join(s.Bin(), "squad"), ServerWord, "--state", s.State}, args...)...)
}

func (s *Server) ssh(ctx context.Context, options []string, argv ...string) *exec.Cmd {
	args := []string{"-T", "-a", "-x", "-S", strings.ReplaceAll(s.shared(), "%", "%%")}
	if s.Config != "" {
		args = append(args, "-F", s.Config)
	}
	for _, option := range slices.Concat(options, []string{
		"ControlMaster=auto", "ControlPersist=10m", "ConnectTimeout=15", "ServerAliveInterval=5", "ServerAliveCountMax=4",
		// Options that ssh's config sets for interactive use of the host would open ports or garble the stream.
		"ClearAllForwardings=yes", "RemoteCommand=none", "PermitLocalCommand=no",
	}) {
		args = append(args, "-o", option)
	}
	// The server's shell splits the line again.
	var line strings.Builder
	for _, word := range argv {
		line.WriteString("'" + strings.ReplaceAll(word, "'", `'\''`) + "' ")
	}
	cmd := exec.CommandContext(ctx, "ssh", append(args, "--", s.Host, line.String())...)
	cmd.WaitDelay = time.Second // the shared connection can inherit a pipe
	return cmd
}
