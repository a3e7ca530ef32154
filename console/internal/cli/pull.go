package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/squadplane/squad/console/internal/localdir"
	"github.com/squadplane/squad/proto/chunk"
	"github.com/squadplane/squad/proto/show"
	pb "github.com/squadplane/squad/proto/squad/v1"
)

// maxPullDiff is how much of the diff a pull prints, unless it is a dry run.
const maxPullDiff = 64 << 10

func pullCommand() *command {
	return &command{
		name: "pull", args: "[NAME]", summary: "Show an agent's changes to your folder, and merge them into it", most: 1,
		detail: "The agent must have been made with squad new --from. Your own edits are never lost; the exit status is 1 after a conflict.",
		flags: []cli.Flag{
			toggle("dry-run", "show the changes, and write nothing"),
			option("branch", "fetch the commits of its `BRANCH` as NAME/BRANCH, and touch no file"),
			option("to", "the `DIR` where the folder is now"),
		},
		run: runPull, complete: first(agentNames),
	}
}

func runPull(s *session) error {
	if s.flag.IsSet("branch") && s.flag.Bool("dry-run") {
		return s.command.misuse("--branch touches no file, and has no --dry-run")
	}
	found, err := s.plane.GetFolder(s.ctx, &pb.GetFolderRequest{Agent: s.arg(0)})
	if err != nil {
		return err
	}
	dir, err := pullTarget(s, found.GetSource())
	if err != nil {
		return err
	}
	// Neither ^C nor a pager that quits may end the process before what was merged is marked as pulled.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return s.interruptible("interrupted; pull again for the rest", func(ctx context.Context) error {
		if s.flag.IsSet("branch") {
			return pullBranch(ctx, s, found, dir)
		}
		return pullFiles(ctx, s, found.GetAgent(), dir)
	})
}

func pullTarget(s *session, source *pb.FolderSource) (string, error) {
	if s.flag.IsSet("to") {
		return s.folderFlag("to")
	}
	if host, err := os.Hostname(); err != nil || host != source.GetHost() {
		return "", fmt.Errorf("the folder came from %s on %s; say where it is here with --to DIR", source.GetPath(), source.GetHost())
	}
	dir, err := localdir.Resolve(source.GetPath())
	if err != nil {
		return "", fmt.Errorf("%w; say where it is now with --to DIR", err)
	}
	return dir, nil
}

// pull is one merge of an agent's changes.
type pull struct {
	*session
	target *localdir.Target
	bar    progress
	start  *pb.PullStart
	// settled are the paths that need not be sent again, and lines say what became of each file.
	settled     [][]byte
	lines       []string
	seen, stuck int
	diffed      int
}

func pullFiles(ctx context.Context, s *session, agent, dir string) error {
	dryRun := s.flag.Bool("dry-run")
	target, err := localdir.Open(ctx, dir, agent, dryRun)
	if err != nil {
		return err
	}
	defer target.Close()
	p := &pull{session: s, target: target, bar: progress{to: s.err}}
	p.bar.show("looking for changes")
	err = p.receive(ctx, agent)
	p.bar.clear()
	if !dryRun {
		for paths := range slices.Chunk(p.settled, 800) {
			if _, failed := s.plane.MarkPulled(s.ctx, &pb.MarkPulledRequest{Agent: agent, Version: p.start.GetVersion(), Paths: paths}); failed != nil {
				err = errors.Join(err, failed)
				break
			}
		}
	}
	var outcome string
	switch {
	case err != nil:
	case len(p.lines) == 0:
		outcome = "Nothing to pull: " + agent + " has no changes that you lack."
	case dryRun:
		outcome = "Nothing was written. Without --dry-run, this goes to " + dir + "."
	case p.stuck > 0:
		err = fmt.Errorf("pulled into %s, but %d of %d files need you", dir, p.stuck, len(p.lines))
	default:
		outcome = "Pulled into " + dir + "."
	}
	for _, line := range append(p.lines, outcome) {
		if !s.json && line != "" {
			s.out.print(show.Exact(line) + "\n")
		}
	}
	return err
}

// receive merges each file once all its content has arrived: when the next file begins, or the stream ends
// without error.
func (p *pull) receive(ctx context.Context, agent string) error {
	stream, err := p.plane.PullFolder(ctx, &pb.PullFolderRequest{Agent: agent})
	if err != nil {
		return err
	}
	var file *pb.PulledFile
	var base, now []byte
	for {
		r, err := stream.Recv()
		ended := errors.Is(err, io.EOF)
		if err != nil && !ended {
			return err
		}
		if file != nil && (ended || r.GetFile() != nil) {
			p.take(ctx, file, localdir.Change{Path: string(file.GetPath()), Base: versionOf(file.GetBase(), base), Now: versionOf(file.GetNow(), now)})
		}
		switch base, now = append(base, r.GetBaseChunk()...), append(now, r.GetNowChunk()...); {
		case ended:
			return nil
		case r.GetStart() != nil:
			p.start = r.GetStart()
		case r.GetFile() != nil:
			file, base, now = r.GetFile(), nil, nil
		case max(len(base), len(now)) > localdir.MaxFile:
			return fmt.Errorf("%s is over %d MiB", show.Path(string(file.GetPath())), localdir.MaxFile>>20)
		}
	}
}

func versionOf(v *pb.FileVersion, data []byte) *localdir.Version {
	if v == nil {
		return nil
	}
	return &localdir.Version{Symlink: v.GetLink(), Executable: v.GetExecutable(), Data: data}
}

func (p *pull) take(ctx context.Context, file *pb.PulledFile, c localdir.Change) {
	outcome := localdir.Skipped
	if file.GetProblem() == "" {
		outcome, file.Problem = p.target.Apply(ctx, c)
	}
	if outcome != localdir.Skipped {
		p.settled = append(p.settled, file.GetPath())
	}
	if outcome != localdir.Same {
		line := fmt.Sprintf("%-8s  %s", outcome, show.Path(c.Path))
		if file.GetProblem() != "" {
			line, p.stuck = line+"  ("+file.GetProblem()+")", p.stuck+1
		}
		p.lines = append(p.lines, line)
		if p.json {
			p.out.message(file)
		} else if outcome != localdir.Skipped {
			p.showDiff(c)
		}
	}
	p.seen++
	p.bar.show(fmt.Sprintf("%d of %d files", p.seen, p.start.GetFiles()))
}

func (p *pull) showDiff(c localdir.Change) {
	if p.diffed > maxPullDiff {
		return
	}
	diff := show.Diff(c.Path, c.Base.Bytes(), c.Now.Bytes())
	if !p.flag.Bool("dry-run") {
		p.diffed += len(diff)
	}
	if p.diffed > maxPullDiff {
		diff = "(the rest of the diff is left out)"
	}
	p.bar.clear()
	p.out.document(diff)
}

func pullBranch(ctx context.Context, s *session, found *pb.GetFolderResponse, dir string) error {
	commits, err := localdir.FetchBranch(ctx, dir, found.GetAgent(), s.flag.String("branch"), func(ctx context.Context, in io.Reader, out io.Writer) error {
		return uploadPack(ctx, s, found.GetAgent(), in, out)
	})
	if err != nil {
		return err
	}
	if !s.json {
		s.out.document(commits)
	}
	s.report(found, "Fetched the branch %s into %s. See it with: git log -p ..%[1]s", found.GetAgent()+"/"+s.flag.String("branch"), dir)
	return nil
}

// uploadPack joins git here to git in the sandbox.
func uploadPack(ctx context.Context, s *session, agent string, in io.Reader, out io.Writer) error {
	stream, err := s.plane.Shell(ctx)
	if err != nil {
		return err
	}
	go func() {
		// Should a send fail, the receiving side has the reason.
		_ = stream.Send(&pb.ShellRequest{Input: &pb.ShellRequest_Start{Start: &pb.ShellStart{Agent: agent, Argv: localdir.UploadPack()}}})
		_, _ = io.Copy(chunk.Writer(func(data []byte) error {
			return stream.Send(&pb.ShellRequest{Input: &pb.ShellRequest_Stdin{Stdin: data}})
		}), in)
		_ = stream.CloseSend()
	}()
	bar := &progress{to: s.err}
	defer bar.clear()
	var complaint string
	for received := int64(0); ; {
		r, err := stream.Recv()
		switch {
		case err != nil:
			return err
		case r.GetExit().GetStatus() != 0:
			return fmt.Errorf("git in %s's workspace: %.300s", agent, strings.TrimSpace(complaint))
		case r.GetExit() != nil:
			return nil
		case complaint == "":
			complaint = string(r.GetStderr())
		}
		if _, err := out.Write(r.GetStdout()); err != nil {
			return err
		}
		received += int64(len(r.GetStdout()))
		bar.show("received " + megabytes(received))
	}
}
