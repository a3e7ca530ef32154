package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
	"github.com/urfave/cli/v2"
	"google.golang.org/grpc"

	"github.com/squadplane/squad/console/internal/render"
	"github.com/squadplane/squad/console/internal/tty"
	"github.com/squadplane/squad/proto/chunk"
	pb "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/proto/statedir"
)

func backupCommand() *command {
	return &command{
		name: "backup", args: "FILE|-", summary: "Copy the running plane to a file", least: 1, most: 1, run: runBackup,
		flags: []cli.Flag{
			toggle("secrets", "ask for a passphrase, encrypt the file, and put the secrets in it"),
			option("passphrase-file", "the same, with the passphrase in `FILE`"),
			toggle("no-volumes", "leave out the agents' files"),
			toggle("force", "replace FILE, once the new backup is whole"),
		},
		detail: `Without a passphrase the file has no secrets, and whoever has it can read the rest.
A sandbox that is awake is frozen while its files are copied.`,
	}
}

func restoreCommand() *command {
	return &command{
		name: "restore", args: "FILE|-", summary: "Load a backup into an empty plane", least: 1, most: 1, run: runRestore,
		flags:  []cli.Flag{option("passphrase-file", "read the passphrase from `FILE`, instead of asking")},
		detail: "The plane must have no agent and no setting. Afterwards it is held, until squad release.",
	}
}

// passphrase returns the one in --passphrase-file, or else asks for one if it is wanted.
func passphrase(s *session, wanted, isNew bool) (words string, err error) {
	switch name := s.flag.String("passphrase-file"); {
	case s.flag.IsSet("passphrase-file"):
		file, err := os.Open(name)
		if err != nil {
			return "", fmt.Errorf("cannot read the passphrase in %s: %w", name, cause(err))
		}
		defer file.Close()
		if words, err = tty.ReadText(file); err != nil {
			return "", fmt.Errorf("cannot read the passphrase in %s: %w", name, cause(err))
		}
	case !wanted:
		return "", nil
	case !canAsk():
		return "", errors.New("a passphrase is needed, and there is no terminal to ask at; give it with --passphrase-file")
	default:
		if words, err = tty.Secret(s.ctx, "Passphrase (not shown): "); err == nil && isNew {
			var again string
			if again, err = tty.Secret(s.ctx, "The same again: "); err == nil && again != words {
				err = errors.New("the two passphrases differ")
			}
		}
	}
	if errors.Is(err, io.EOF) || err == nil && strings.TrimSpace(words) == "" {
		err = errors.New("the passphrase is empty, so nothing was done")
	}
	return words, err
}

// stoppable runs a transfer that a signal cancels cleanly, leaving nothing half done.
func stoppable(s *session, transfer func(context.Context, *meter) error) error {
	ctx, stop := signal.NotifyContext(s.ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	m := &meter{to: s.err, style: render.Dim}
	err := transfer(ctx, m)
	m.clear()
	if err != nil && ctx.Err() != nil {
		return &exit{status: interrupted, text: "interrupted"}
	}
	return err
}

func runBackup(s *session) error {
	name := s.arg(0)
	if name == "-" && s.out.terminal {
		return s.command.misuse("a backup is binary; name a file, or send standard output to one")
	}
	if info, err := os.Lstat(name); name != "-" && err == nil {
		if !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a plain file; name one, such as squad.tar.gz, or - for standard output", name)
		} else if !s.flag.Bool("force") {
			return fmt.Errorf("%s exists; pick another name, or replace it with --force", name)
		}
	}
	words, err := passphrase(s, s.flag.Bool("secrets"), true)
	if err != nil {
		return err
	}
	req := &pb.BackupRequest{Passphrase: words, NoVolumes: s.flag.Bool("no-volumes")}
	var contents *pb.BackupContents
	var size int64
	err = stoppable(s, func(ctx context.Context, m *meter) (err error) {
		defer func() { size = m.bytes }()
		if name == "-" {
			contents, err = receiveBackup(ctx, s, req, os.Stdout, m)
			return err
		}
		file, err := renameio.NewPendingFile(name, renameio.WithTempDir(filepath.Dir(name)), renameio.WithStaticPermissions(0o600))
		if err != nil {
			return fmt.Errorf("cannot write in %s: %w", filepath.Dir(name), cause(err))
		}
		defer func() { _ = file.Cleanup() }()
		if contents, err = receiveBackup(ctx, s, req, file, m); err != nil {
			return err
		}
		return cmp.Or(file.CloseAtomicallyReplace(), statedir.Sync(filepath.Dir(name)))
	})
	if err != nil {
		return err
	}
	if name == "-" {
		s.out = s.err
	}
	s.report(contents, "Wrote %s: %s.", showBytes(size), describeBackup(contents))
	if missing := contents.GetMissingSecrets(); len(missing) > 0 && !contents.GetSecrets() {
		s.err.print(s.err.Note("it has no secrets; --secrets adds them, under a passphrase"))
	} else if len(missing) > 0 {
		s.err.print(s.err.Note("not in it, since they come from squadd's environment: " + strings.Join(missing, ", ")))
	}
	return nil
}

func receiveBackup(ctx context.Context, s *session, req *pb.BackupRequest, to io.Writer, m *meter) (*pb.BackupContents, error) {
	stream, err := s.plane.Backup(ctx, req)
	if err != nil {
		return nil, err
	}
	for {
		part, err := stream.Recv()
		if err != nil || part.GetContents() != nil {
			return part.GetContents(), err
		}
		if what := part.GetProgress(); what != "" {
			m.begin("copying " + what)
		}
		if _, err := to.Write(part.GetChunk()); err != nil {
			return nil, fmt.Errorf("cannot write %s: %w", s.arg(0), cause(err))
		}
		m.add(len(part.GetChunk()))
	}
}

func describeBackup(contents *pb.BackupContents) string {
	said := fmt.Sprintf("%d agents", len(contents.GetAgents()))
	if len(contents.GetAgents()) == 1 {
		said = "1 agent"
	}
	with := map[bool]string{true: "with", false: "without"}
	return fmt.Sprintf("%s, %s files, %s secrets", said, with[contents.GetVolumes()], with[contents.GetSecrets()])
}

func runRestore(s *session) (err error) {
	file, doing := os.Stdin, "restoring"
	if s.arg(0) != "-" {
		if file, err = os.Open(s.arg(0)); err != nil {
			return fmt.Errorf("cannot read %s: %w", s.arg(0), cause(err))
		}
		defer file.Close()
	} else if tty.Is(file) {
		return s.command.misuse("a backup cannot be typed; name its file")
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		doing += " " + showBytes(info.Size())
	}
	before, err := s.plane.GetStatus(s.ctx, &pb.GetStatusRequest{})
	if err != nil {
		return err
	}
	const encrypted = "age-encryption.org/"
	in := bufio.NewReaderSize(file, chunk.Size)
	mark, _ := in.Peek(len(encrypted))
	words, err := passphrase(s, string(mark) == encrypted, false)
	if err != nil {
		return err
	}
	var contents *pb.BackupContents
	err = stoppable(s, func(ctx context.Context, m *meter) (err error) {
		m.begin(doing)
		if contents, err = sendBackup(ctx, s, words, in, m); err != nil {
			return err
		}
		return awaitRestart(ctx, s, before)
	})
	if err != nil {
		return err
	}
	s.report(contents, "Restored the backup of %s: %s.", contents.GetTaken().AsTime().Local().Format(time.DateTime), describeBackup(contents))
	if missing := contents.GetMissingSecrets(); len(missing) > 0 {
		s.err.print(s.err.Note("set these again with squad key set: " + strings.Join(missing, ", ")))
	}
	s.err.print(s.err.Note("the plane is held. Stop the original if it still runs, check this one with squad doctor, and then: squad release"))
	return nil
}

func sendBackup(ctx context.Context, s *session, words string, from io.Reader, m *meter) (*pb.BackupContents, error) {
	stream, err := s.plane.Restore(ctx)
	if err != nil {
		return nil, err
	}
	if err = stream.Send(&pb.RestoreRequest{Passphrase: words}); err == nil {
		_, err = io.Copy(chunk.Writer(func(bytes []byte) error {
			m.add(len(bytes))
			return stream.Send(&pb.RestoreRequest{Chunk: bytes})
		}), from)
	}
	// A send gives io.EOF when the plane has already answered.
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("cannot read %s: %w", s.arg(0), cause(err))
	}
	resp, err := stream.CloseAndRecv()
	return resp.GetContents(), err
}

// awaitRestart returns once the plane answers with another start time than it gave before.
func awaitRestart(ctx context.Context, s *session, before *pb.GetStatusResponse) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		now, err := s.plane.GetStatus(ctx, &pb.GetStatusRequest{}, grpc.WaitForReady(true))
		if err == nil && !now.GetStarted().AsTime().Equal(before.GetStarted().AsTime()) {
			return nil
		}
	}
	return errors.New("the backup is restored, but the plane has not come back; see squadd's log, and start it again")
}
