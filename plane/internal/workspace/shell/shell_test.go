package shell_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/squadplane/squad/plane/internal/core/sandboxes/boxtest"
	"github.com/squadplane/squad/plane/internal/workspace/shell"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/sandbox/archive"
)

type fixture struct {
	*testing.T
	boxtest.Plane
	client  squadv1.ShellServiceClient
	changed chan string
}

type outcome struct {
	stdout, stderr, progress, dir string
	status                        int32
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) refused(err error, says string) {
	f.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		f.Errorf("got %v, want %q", err, says)
	}
}

func (f fixture) start(ctx context.Context, start *squadv1.ShellStart) squadv1.ShellService_ShellClient {
	stream, err := f.client.Shell(ctx)
	f.must(err)
	f.must(stream.Send(&squadv1.ShellRequest{Input: &squadv1.ShellRequest_Start{Start: start}}))
	return stream
}

func stdin(s string) *squadv1.ShellRequest {
	return &squadv1.ShellRequest{Input: &squadv1.ShellRequest_Stdin{Stdin: []byte(s)}}
}

func (f fixture) run(start *squadv1.ShellStart, input ...*squadv1.ShellRequest) (o outcome, err error) {
	stream := f.start(f.Context(), start)
	go func() {
		for _, req := range input {
			_ = stream.Send(req)
		}
		_ = stream.CloseSend()
	}()
	var stdout strings.Builder
	for {
		resp, err := stream.Recv()
		if err != nil {
			return o, err
		}
		stdout.Write(resp.GetStdout())
		o.stderr, o.progress = o.stderr+string(resp.GetStderr()), o.progress+resp.GetProgress()
		if exit := resp.GetExit(); exit != nil {
			o.stdout, o.dir, o.status = stdout.String(), exit.GetDir(), exit.GetStatus()
			f.wasTold()
			return o, nil
		}
	}
}

func (f fixture) wasTold() {
	f.Helper()
	if len(f.changed) != 1 || <-f.changed != boxtest.Agent {
		f.Fatal("the change was not reported once before the end")
	}
}

func (fixture) BeforeOperator(context.Context, string) {}

func (f fixture) AfterOperator(ctx context.Context, agent string) {
	if ctx.Err() == nil {
		f.changed <- agent
	}
}

func TestShellService(t *testing.T) {
	f := fixture{Plane: boxtest.New(t, boxtest.Narrated{Runtime: boxtest.Docker(t)}), changed: make(chan string, 10)}
	service := shell.New(shell.Deps{Agents: f.Agents, Boxes: f.Boxes, Watcher: f})
	f.client = squadv1.NewShellServiceClient(boxtest.Serve(t, service.Service))
	for _, c := range []struct {
		name string
		test func(fixture)
	}{{"processes", processes}, {"leaving", leaving}, {"copies", copies}, {"removal", removal}} {
		t.Run(c.name, func(t *testing.T) {
			f.T = t
			c.test(f)
		})
	}
}

func processes(f fixture) {
	o, err := f.run(&squadv1.ShellStart{Line: `mkdir $'d\xff'; cd d*; cat; echo e >&2; false`}, stdin("in"))
	f.must(err)
	if !strings.HasPrefix(o.progress, "buildingstep \uFFFD") {
		f.Errorf("progress %q", o.progress)
	}
	if want := (outcome{"in", "e\n", o.progress, "/home/agent/workspace/d\uFFFD", 1}); o != want {
		f.Errorf("got %+v", o)
	}
	big := strings.Repeat("\xff\x00", 1<<20)
	if o, err = f.run(&squadv1.ShellStart{Argv: []string{"cat"}}, stdin(big), stdin(big), stdin(big)); o.stdout != big+big+big {
		f.Errorf("cat gave %d bytes: %v", len(o.stdout), err)
	}
	resize := &squadv1.ShellRequest{Input: &squadv1.ShellRequest_Resize{Resize: &squadv1.TerminalSize{Columns: 99, Rows: 33}}}
	terminal := &squadv1.ShellStart{Line: "read; echo $TERM $(stty size)", Term: "vt100", Terminal: &squadv1.TerminalSize{Columns: 80, Rows: 24}}
	if o, err = f.run(terminal, resize, stdin("\n")); !strings.Contains(o.stdout, "vt100 33 99\r\n") {
		f.Errorf("on a terminal: %+v, %v", o, err)
	}
	for says, start := range map[string]*squadv1.ShellStart{"scuot": {Agent: "scuot"}, "either": {Argv: []string{"a"}, Line: "b"}, "NUL": {Line: "\x00"}} {
		_, err := f.run(start)
		f.refused(err, says)
	}
}

func leaving(f fixture) {
	ctx, leave := context.WithCancel(f.Context())
	defer leave()
	resp, err := f.start(ctx, &squadv1.ShellStart{Line: "sleep 600 & echo $!; wait"}).Recv()
	f.must(err)
	leave()
	<-f.changed
	if o, err := f.run(&squadv1.ShellStart{Line: "kill -0 " + string(resp.GetStdout())}); !strings.Contains(o.stderr, "No such process") {
		f.Errorf("the process lives on: %+v, %v", o, err)
	}
}

func (f fixture) upload(path string, tar []byte) error {
	stream, err := f.client.Upload(f.Context())
	f.must(err)
	f.must(stream.Send(&squadv1.UploadRequest{Part: &squadv1.UploadRequest_Target{Target: &squadv1.SandboxPath{Path: path}}}))
	for chunk := range slices.Chunk(tar, 100_000) {
		_ = stream.Send(&squadv1.UploadRequest{Part: &squadv1.UploadRequest_Chunk{Chunk: chunk}})
	}
	_, err = stream.CloseAndRecv()
	f.wasTold()
	return err
}

func (f fixture) download(path string) (*bytes.Buffer, error) {
	stream, err := f.client.Download(f.Context(), &squadv1.DownloadRequest{Source: &squadv1.SandboxPath{Path: path}})
	f.must(err)
	for tar := new(bytes.Buffer); ; {
		resp, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return tar, nil
		} else if err != nil {
			return nil, err
		}
		tar.Write(resp.GetChunk())
	}
}

func copies(f fixture) {
	root, err := os.OpenRoot(f.TempDir())
	f.must(err)
	defer root.Close()
	content := bytes.Repeat([]byte("\x00data"), 1<<20)
	var tar bytes.Buffer
	f.must(errors.Join(root.Mkdir("src", 0o755), root.WriteFile("src/big", content, 0o755), archive.Pack(&tar, root, "src", "src")))
	f.must(f.upload("", tar.Bytes()))
	f.refused(f.upload("/etc", tar.Bytes()), "outside the home")
	f.refused(f.upload("", tar.Bytes()[:1<<20]), "cut short")

	back, err := f.download("src")
	f.must(err)
	f.must(archive.Unpack(back, root, "back"))
	if got, err := root.ReadFile("back/big"); !bytes.Equal(got, content) {
		f.Errorf("%d bytes came back: %v", len(got), err)
	}
	_, err = f.download("none")
	f.refused(err, "none: no such file")
	words, err := f.client.CompletePath(f.Context(), &squadv1.CompletePathRequest{Word: "src/"})
	if !slices.Equal(words.GetWords(), []string{"src/big"}) {
		f.Errorf("completed to %v: %v", words, err)
	}
}

func removal(f fixture) {
	stream := f.start(f.Context(), &squadv1.ShellStart{Line: "echo begun; sleep 600"})
	_, err := stream.Recv()
	f.must(err)
	f.must(f.Agents.Remove(f.Context(), boxtest.Agent, true))
	if resp, err := stream.Recv(); err == nil || len(f.changed) > 0 {
		f.Errorf("a removed sandbox gave %v, %v, and %d changes", resp, err, len(f.changed))
	}
}
