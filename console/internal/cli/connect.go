package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/squadplane/squad/console/internal/client"
	"github.com/squadplane/squad/console/internal/install/release"
	"github.com/squadplane/squad/console/internal/install/remote"
	"github.com/squadplane/squad/console/internal/install/service"
	"github.com/squadplane/squad/console/internal/sanitize"
	"github.com/squadplane/squad/console/internal/tty"
	"github.com/squadplane/squad/proto/dial"
	"github.com/squadplane/squad/proto/show"
	pb "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/proto/statedir"
)

func connectCommand() *command {
	return &command{
		name: "connect", args: "[SERVER]", summary: "Put a plane on this computer or on a server, and use it from now on", most: 1, offline: true, run: runConnect,
		detail: "SERVER is what you give ssh: HOST, USER@HOST, USER@HOST:PORT or a name from your ssh config.\nWith neither SERVER nor --here, it asks. A plane that is already there is kept.",
		flags: []cli.Flag{
			toggle("here", "put the plane on this computer"),
			toggle("keys", "store the model keys that this shell exports, without asking"),
			serviceFlag(), fromFlag(),
			option("server-state", "the state `DIR` on the server (default: ~/.squad)"),
			option("ssh-config", "have ssh read `FILE` in place of ~/.ssh/config"),
		},
	}
}

func releaseCommand() *command {
	return &command{name: "release", summary: "Let a held plane go: turns, schedules and channels start", run: runRelease}
}

func serviceFlag() cli.Flag {
	return option("service", "run the plane as this `KIND`: systemd, launchd or process (default: what the machine has)")
}

// login opens the ssh connection if the plane is on a server. ssh may ask for a password here.
func (s *session) login() error {
	if server := s.plane.Route.Server; server != nil {
		return server.Login(s.ctx)
	}
	return nil
}

// place names a folder of the plane's machine.
func (s *session) place(dir string) string {
	if server := s.plane.Route.Server; server != nil {
		return dir + " on " + server.Host
	}
	return dir
}

// say prints a line about the progress of a long command.
func (s *session) say(line string) { s.err.print(sanitize.Line(line) + "\n") }

func runConnect(s *session) (err error) {
	kind, err := service.ParseKind(s.flag.String("service"))
	host := s.arg(0)
	switch here := s.flag.Bool("here"); {
	case err != nil:
		return s.command.misuse("%v", err)
	case here && (len(s.args) > 0 || s.flag.IsSet("server-state") || s.flag.IsSet("ssh-config")):
		return s.command.misuse("--here takes no server")
	case here || host != "":
	case !canAsk():
		return s.command.misuse("say where the agents should live: squad connect --here, or squad connect SERVER")
	default:
		if host, err = askWhere(s); err != nil {
			return err
		}
	}
	status, err := connect(s, host, kind)
	if err == nil {
		s.report(status, "Connected to the plane in %s. Type squad to open the console.", s.place(status.GetStateDir()))
	}
	return err
}

// askWhere returns a server, or "" for this computer. Return alone keeps things as they are.
func askWhere(s *session) (string, error) {
	usual := "here"
	if server := s.plane.Route.Server; server != nil {
		usual = server.Host
	}
	s.err.print("Where should the agents live? They work only while that machine is on, and it needs Docker.\n" +
		"  here       on this computer\n  USER@HOST  on a server that you have SSH to\n")
	for {
		answer, err := tty.Ask(s.ctx, "["+sanitize.Line(usual)+"] ")
		if err != nil {
			return "", errors.New("nothing was set up; squad connect asks again")
		}
		if answer = cmp.Or(answer, usual); strings.EqualFold(answer, "here") {
			return "", nil
		}
		if _, err = remote.ParseHost(answer); err == nil {
			return answer, nil
		}
		s.err.print(s.err.Failure(err.Error()))
	}
}

// connect sets up a plane on host, or on this computer, and points the session at it.
func connect(s *session, host string, kind service.Kind) (*pb.GetStatusResponse, error) {
	dir, was := s.plane.StateDir, s.plane.Route.Server
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	from, err := releaseFolder(s)
	if err != nil {
		return nil, err
	}
	if host == "" {
		if err = settle(s, service.Settle, kind); err == nil {
			err = dial.Forget(dir)
		}
	} else {
		err = connectServer(s, host, kind, from)
	}
	if err == nil {
		err = rememberFolder(s, from)
	}
	if err != nil {
		return nil, err
	}
	leftHere := was == nil && host != "" && s.plane.Probe() == nil
	if s.plane, err = client.New(dir); err != nil {
		return nil, err
	}
	if now := s.plane.Route.Server; leftHere || was != nil && (now == nil || *now != *was) {
		s.say("The plane that you used until now keeps its agents, and is not stopped.")
	}
	if err := offerKeys(s); err != nil {
		return nil, err
	}
	status, err := s.plane.GetStatus(s.ctx, &pb.GetStatusRequest{})
	for _, problem := range status.GetProblems() {
		s.err.print(s.err.Failure(problem))
	}
	if skew := release.Skew(show.Version(), status.GetVersion()); skew != "" {
		s.err.print(s.err.Note(skew))
	}
	return status, err
}

func connectServer(s *session, host string, kind service.Kind, from release.Folder) (err error) {
	server := &dial.Server{State: ".squad", Local: s.plane.StateDir}
	if server.Host, err = remote.ParseHost(host); err != nil {
		return s.command.misuse("%v", err)
	}
	if was := s.plane.Route.Server; was != nil && was.Host == server.Host {
		*server = *was
	}
	server.State = cmp.Or(strings.TrimPrefix(s.flag.String("server-state"), "~/"), server.State)
	if config := s.flag.String("ssh-config"); config != "" {
		if server.Config, err = filepath.Abs(config); err != nil {
			return err
		}
	}
	if err := server.Login(s.ctx); err != nil {
		return err
	}
	machine, err := remote.Inspect(s.ctx, server)
	if err != nil {
		return err
	}
	if server.State = machine.State; !machine.Installed {
		if err := copyPrograms(s, server, machine.Platform, from); err != nil {
			return err
		}
	}
	if err := onServer(s, server, nil, "settle", "--service="+string(kind)); err != nil {
		return err
	}
	return server.Remember()
}

func copyPrograms(s *session, server *dial.Server, platform release.Platform, from release.Folder) error {
	if platform == release.Here() && !s.flag.IsSet("from") {
		own, err := release.OwnDir()
		if err != nil {
			return err
		}
		s.say(fmt.Sprintf("Copying squad %s to %s.", show.Version(), server.Host))
		return remote.Copy(s.ctx, server, own)
	}
	if from == "" {
		return fmt.Errorf("%s is %s and this squad is built for %s; run `make dist` in squad's source, then squad connect %[1]s --from ITS/dist", server.Host, platform, release.Here())
	}
	archive, err := from.Latest(s.ctx, platform)
	if err != nil {
		return err
	}
	s.say(fmt.Sprintf("Copying squad %s for %s to %s.", archive.Version, platform, server.Host))
	return remote.CopyRelease(s.ctx, server, archive)
}

// offerKeys stores the model keys that this shell has and the plane lacks, if the operator agrees.
func offerKeys(s *session) error {
	list, err := s.plane.ListProviders(s.ctx, &pb.ListProvidersRequest{})
	if err != nil {
		return err
	}
	offered := map[string]bool{}
	for _, provider := range list.GetProviders() {
		name := provider.GetKey()
		value := strings.TrimSpace(os.Getenv(name))
		if value == "" || offered[name] || provider.GetKeySource() != pb.SecretSource_SECRET_SOURCE_UNSPECIFIED {
			continue
		}
		offered[name] = true
		lacks, store := sanitize.Line(name)+" is set in this shell, which the plane cannot see.", s.flag.Bool("keys")
		if !store && !canAsk() {
			s.say(lacks + " --keys stores it.")
		} else if !store {
			store, err = tty.Confirm(s.ctx, lacks+" Store it in the plane, encrypted?")
		}
		if store {
			if _, err = s.plane.SetSecret(s.ctx, &pb.SetSecretRequest{Name: name, Value: []byte(value)}); err == nil {
				s.say("Stored " + name + ".")
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// offerPlane reports whether the plane is up. If it is down, a first-time user is asked where to put one,
// and anyone else whether to start theirs.
func offerPlane(s *session) (up bool, err error) {
	down := s.plane.Probe()
	if down == nil {
		return true, nil
	}
	if !canAsk() || !errors.As(down, new(*dial.Down)) {
		return false, printDirectory(s, down)
	}
	server := s.plane.Route.Server
	if _, err := os.Stat(filepath.Join(s.plane.StateDir, statedir.StoreName)); err != nil && server == nil {
		host, err := askWhere(s)
		if err == nil {
			_, err = connect(s, host, "")
		}
		return err == nil && pause(s), err
	}
	if err := printDirectory(s, down); err != nil {
		return false, err
	}
	if answer, err := tty.Ask(s.ctx, "Start it now? [Y/n] "); err != nil || answer != "" && !tty.Yes(answer) {
		return false, nil
	}
	if server != nil {
		err = onServer(s, server, nil, "settle")
	} else {
		err = settle(s, service.Revive, "")
	}
	if err == nil {
		err = offerKeys(s)
	}
	return err == nil, err
}

// pause keeps the console from covering what was just said, such as how to get Docker.
func pause(s *session) bool {
	_, err := tty.Ask(s.ctx, "Press return to open the console. ")
	return err == nil
}

func runRelease(s *session) error {
	r, err := s.plane.ReleasePlane(s.ctx, &pb.ReleasePlaneRequest{})
	if r.GetWasHeld() {
		return s.conclude(err, r, "The plane is released: turns, schedules and channels are running.")
	}
	return s.conclude(err, r, "The plane was not held.")
}
