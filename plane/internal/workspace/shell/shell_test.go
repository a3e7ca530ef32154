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

type door struct {
	*testing.T
	boxtest.Plane
	client  squadv1.ShellServiceClient
	changed chan string
}

type outcome struct {
	stdout, stderr, progress, dir string
	status                        int32
}

func (d door) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d door) refused(err error, says string) {
	d.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		d.Errorf("got %v, want %q", err, says)
	}
}

func (d door) start(ctx context.Context, start *squadv1.ShellStart) squadv1.ShellService_ShellClient {
	stream, err := d.client.Shell(ctx)
	d.must(err)
	d.must(stream.Send(&squadv1.ShellRequest{Input: &squadv1.ShellRequest_Start{Start: start}}))
	return stream
}

func stdin(s string) *squadv1.ShellRequest {
	return &squadv1.ShellRequest{Input: &squadv1.ShellRequest_Stdin{Stdin: []byte(s)}}
}

func (d door) run(start *squadv1.ShellStart, input ...*squadv1.ShellRequest) (o outcome, err error) {
	stream := d.start(d.Context(), start)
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
			d.wasTold()
			return o, nil
		}
	}
}

func (d door) wasTold() {
	d.Helper()
	if len(d.changed) != 1 || <-d.changed != boxtest.Agent {
		d.Fatal("the change was not reported once before the end")
	}
}

func (door) BeforeOperator(context.Context, string) {}

func (d door) AfterOperator(ctx context.Context, agent string) {
	if ctx.Err() == nil {
		d.changed <- agent
	}
}

func TestShellService(t *testing.T) {
	d := door{Plane: boxtest.New(t, boxtest.Narrated{Runtime: boxtest.Docker(t)}), changed: make(chan string, 10)}
	service := shell.New(shell.Deps{Agents: d.Agents, Boxes: d.Boxes, Watcher: d})
	d.client = squadv1.NewShellServiceClient(boxtest.Serve(t, service.Service))
	for _, c := range []struct {
		name string
		test func(door)
	}{{"processes", processes}, {"leaving", leaving}, {"copies", copies}, {"removal", removal}} {
		t.Run(c.name, func(t *testing.T) {
			d.T = t
			c.test(d)
		})
	}
}

func processes(d door) {
	o, err := d.run(&squadv1.ShellStart{Line: `mkdir $'d\xff'; cd d*; cat; echo e >&2; false`}, stdin("in"))
	d.must(err)
	if !strings.HasPrefix(o.progress, "buildingstep \uFFFD") {
		d.Errorf("progress %q", o.progress)
	}
	if want := (outcome{"in", "e\n", o.progress, "/home/agent/workspace/d\uFFFD", 1}); o != want {
		d.Errorf("got %+v", o)
	}
	big := strings.Repeat("\xff\x00", 1<<20)
	if o, err = d.run(&squadv1.ShellStart{Argv: []string{"cat"}}, stdin(big), stdin(big), stdin(big)); o.stdout != big+big+big {
		d.Errorf("cat gave %d bytes: %v", len(o.stdout), err)
	}
	resize := &squadv1.ShellRequest{Input: &squadv1.ShellRequest_Resize{Resize: &squadv1.TerminalSize{Columns: 99, Rows: 33}}}
	terminal := &squadv1.ShellStart{Line: "read; echo $TERM $(stty size)", Term: "vt100", Terminal: &squadv1.TerminalSize{Columns: 80, Rows: 24}}
	if o, err = d.run(terminal, resize, stdin("\n")); !strings.Contains(o.stdout, "vt100 33 99\r\n") {
		d.Errorf("on a terminal: %+v, %v", o, err)
	}
	for says, start := range map[string]*squadv1.ShellStart{"scuot": {Agent: "scuot"}, "either": {Argv: []string{"a"}, Line: "b"}, "NUL": {Line: "\x00"}} {
		_, err := d.run(start)
		d.refused(err, says)
	}
}

func leaving(d door) {
	ctx, leave := context.WithCancel(d.Context())
	defer leave()
	resp, err := d.start(ctx, &squadv1.ShellStart{Line: "sleep 600 & echo $!; wait"}).Recv()
	d.must(err)
	leave()
	<-d.changed
	if o, err := d.run(&squadv1.ShellStart{Line: "kill -0 " + string(resp.GetStdout())}); !strings.Contains(o.stderr, "No such process") {
		d.Errorf("the process lives on: %+v, %v", o, err)
	}
}

func (d door) upload(path string, tar []byte) error {
	stream, err := d.client.Upload(d.Context())
	d.must(err)
	d.must(stream.Send(&squadv1.UploadRequest{Part: &squadv1.UploadRequest_Target{Target: &squadv1.SandboxPath{Path: path}}}))
	for chunk := range slices.Chunk(tar, 100_000) {
		_ = stream.Send(&squadv1.UploadRequest{Part: &squadv1.UploadRequest_Chunk{Chunk: chunk}})
	}
	_, err = stream.CloseAndRecv()
	d.wasTold()
	return err
}

func (d door) download(path string) (*bytes.Buffer, error) {
	stream, err := d.client.Download(d.Context(), &squadv1.DownloadRequest{Source: &squadv1.SandboxPath{Path: path}})
	d.must(err)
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

func copies(d door) {
	root, err := os.OpenRoot(d.TempDir())
	d.must(err)
	defer root.Close()
	content := bytes.Repeat([]byte("\x00data"), 1<<20)
	var tar bytes.Buffer
	d.must(errors.Join(root.Mkdir("src", 0o755), root.WriteFile("src/big", content, 0o755), archive.Pack(&tar, root, "src")))
	d.must(d.upload("", tar.Bytes()))
	d.refused(d.upload("/etc", tar.Bytes()), "outside the home")
	d.refused(d.upload("", tar.Bytes()[:1<<20]), "cut short")

	back, err := d.download("src")
	d.must(err)
	d.must(archive.Unpack(back, root, "back"))
	if got, err := root.ReadFile("back/big"); !bytes.Equal(got, content) {
		d.Errorf("%d bytes came back: %v", len(got), err)
	}
	_, err = d.download("none")
	d.refused(err, "none: no such file")
	words, err := d.client.CompletePath(d.Context(), &squadv1.CompletePathRequest{Word: "src/"})
	if !slices.Equal(words.GetWords(), []string{"src/big"}) {
		d.Errorf("completed to %v: %v", words, err)
	}
}

func removal(d door) {
	stream := d.start(d.Context(), &squadv1.ShellStart{Line: "echo begun; sleep 600"})
	_, err := stream.Recv()
	d.must(err)
	d.must(d.Agents.Remove(d.Context(), boxtest.Agent, true))
	if resp, err := stream.Recv(); err == nil || len(d.changed) > 0 {
		d.Errorf("a removed sandbox gave %v, %v, and %d changes", resp, err, len(d.changed))
	}
}
