package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/squadplane/squad/console/internal/sanitize"
	"github.com/squadplane/squad/console/internal/tty"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

func hostsCommand() *command {
	const many = 5000
	return &command{
		name: "hosts", args: "ls|check|trust|import", summary: "Keep the SSH hosts",
		detail: "squad do /hosts adds one host, changes it, gives it to an agent and removes it.",
		sub: []*command{
			{name: "ls", summary: "List the hosts, as they were last seen", run: runHostsLs},
			{name: "check", args: "[NAME…]", summary: "Connect to hosts now, and say what is wrong", most: many, run: runHostsCheck, complete: first(hostNames)},
			{
				name: "trust", args: "[NAME…]", summary: "Show the keys that are not trusted yet, and add them to known_hosts", most: many, run: runHostsTrust, complete: first(hostNames),
				flags: []cli.Flag{toggle("yes", "trust them without asking")},
			},
			{
				name: "import", args: "[FILE|-]", summary: "Add the hosts of a runspec_hosts.toml, or of the plane's SSH config", most: 1, run: runHostsImport,
				flags: []cli.Flag{option("agent", "give them to the agent `NAME`")},
			},
		},
	}
}

func hostNames(s *session) []string {
	r, _ := s.plane.ListHosts(s.ctx, &pb.ListHostsRequest{})
	return each(r.GetHosts(), (*pb.Host).GetName)
}

func runHostsLs(s *session) error {
	const none = "There are no hosts. Add one with squad do /hosts add NAME USER@HOST, or squad hosts import."
	r, err := s.plane.ListHosts(s.ctx, &pb.ListHostsRequest{})
	if err == nil {
		list(s, r.GetHosts(), none, []string{"NAME", "STATE", "GROUPS", "HELD BY", "ADDRESS"}, func(h *pb.Host) []string {
			return []string{h.GetName(), h.GetSummary(), strings.Join(h.GetGroups(), ", "), strings.Join(h.GetHolders(), ", "), cmp.Or(h.GetSettings().GetSsh(), h.GetName())}
		})
	}
	return err
}

// reportHosts says how each host stands, and fails unless all are connected.
func reportHosts(s *session, hosts []*pb.Host) (err error) {
	for _, h := range hosts {
		said := cmp.Or(h.GetProblem(), h.GetSummary())
		if h.GetUnknownKey() != nil {
			said += "; run squad hosts trust " + h.GetName()
		}
		if s.report(h, "%s: %s", h.GetName(), said); h.GetState() != pb.HostState_HOST_STATE_CONNECTED {
			err = &exit{status: 1}
		}
	}
	return err
}

func runHostsCheck(s *session) error {
	r, err := s.plane.CheckHosts(s.ctx, &pb.CheckHostsRequest{Names: s.args})
	if err != nil {
		return err
	}
	return reportHosts(s, r.GetHosts())
}

func runHostsTrust(s *session) error {
	r, err := s.plane.CheckHosts(s.ctx, &pb.CheckHostsRequest{Names: s.args})
	if err != nil {
		return err
	}
	var keys []*pb.HostKey
	others := slices.DeleteFunc(r.GetHosts(), func(h *pb.Host) bool {
		key := h.GetUnknownKey()
		if key != nil {
			keys = append(keys, key)
			s.err.print(sanitize.Line(fmt.Sprintf("%s: %s shows %s %s", h.GetName(), key.GetAddress(), key.GetType(), key.GetFingerprint())) + "\n")
		}
		return key != nil
	})
	if len(keys) > 0 && !s.flag.Bool("yes") {
		if !canAsk() {
			return errors.New("there is no terminal to ask at; compare the fingerprints, and add --yes")
		}
		if answer, err := tty.Line(s.ctx, "Trust these keys? [y/N] "); err != nil || !tty.Yes(strings.ToLower(answer)) {
			return errors.New("nothing was trusted")
		}
	}
	trusted, err := s.plane.TrustHostKeys(s.ctx, &pb.TrustHostKeysRequest{Keys: keys})
	if err != nil {
		return err
	}
	return reportHosts(s, append(others, trusted.GetHosts()...))
}

func runHostsImport(s *session) error {
	req := &pb.ImportHostsRequest{Agent: s.flag.String("agent")}
	if len(s.args) > 0 {
		file, err := readInput(s.arg(0))
		if err != nil {
			return err
		}
		req.Toml = append([]byte{}, file...) // an empty file is still a file
	}
	r, err := s.plane.ImportHosts(s.ctx, req)
	for _, note := range r.GetNotes() {
		s.say(note)
	}
	return s.conclude(err, r, "Added %s.", cmp.Or(strings.Join(r.GetNames(), ", "), "nothing"))
}
