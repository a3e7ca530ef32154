package e2e

import (
	"archive/tar"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/squadplane/squad/plane/planetest"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/proto/statedir"
)

// updateRelease returns a release folder of the scripts, or with none, of the real programs with the
// version added to their ends.
func updateRelease(t *testing.T, version string, scripts map[string]string) string {
	t.Helper()
	programs, folder := t.TempDir(), t.TempDir()
	if scripts == nil {
		programs = connectCopy(t)
		connectRun(t, "sh", "-c", `for program in "$0"/*; do printf %s "$1" >>"$program"; done`, programs, version)
	}
	for name, script := range scripts {
		planetest.Must(t, os.WriteFile(filepath.Join(programs, name), []byte(script), 0o755))
	}
	name, hash := updateArchive(version), sha256.New()
	file, err := os.Create(filepath.Join(folder, name))
	planetest.Must(t, err)
	defer file.Close()
	zipped, err := gzip.NewWriterLevel(io.MultiWriter(file, hash), gzip.NoCompression)
	planetest.Must(t, err)
	files := tar.NewWriter(zipped)
	planetest.Must(t, files.AddFS(os.DirFS(programs)))
	planetest.Must(t, files.Close())
	planetest.Must(t, zipped.Close())
	planetest.Must(t, os.WriteFile(filepath.Join(folder, "SHA256SUMS"), fmt.Appendf(nil, "%x  %s\n", hash.Sum(nil), name), 0o644))
	return folder
}

// updateArchive is the name that docs/install.md gives this platform's archive.
func updateArchive(version string) string {
	return fmt.Sprintf("squad_%s_%s_%s.tar.gz", version, runtime.GOOS, runtime.GOARCH)
}

// updateStubs is a release whose squadd is a shell script, to which $2 is the state directory.
func updateStubs(squadd string) map[string]string {
	return map[string]string{"squad": "#!/bin/sh\n", "squadd": "#!/bin/sh\n" + squadd, "squad-guest-linux-" + runtime.GOARCH: "guest"}
}

// updateIs fails unless the programs are as built, with version added to their ends.
func updateIs(t *testing.T, version string, paths ...string) {
	t.Helper()
	for _, path := range paths {
		connectRun(t, "sh", "-c", `{ cat "$0"; printf %s "$1"; } | cmp - "$2"`, filepath.Join(planetest.Bin(t), filepath.Base(path)), version, path)
	}
}

func TestABrokenUpdateRollsBackWithNothingLost(t *testing.T) {
	t.Parallel()
	p := planetest.Unstarted(t, connectCopy(t), planetest.Obey, connectManagers)
	p.Squad("connect", "--here", "--service", "systemd")
	p.Adopt()
	p.Squad("new", "scout")
	p.Sh("scout", "setsid sleep 600 >/dev/null 2>&1 & echo $! >background")
	waiting := p.Begin(nil, "wake", "$ echo ran >>runs; until [ -e go ]; do sleep 0.05; done; cat runs; kill -0 $(cat background) && echo alive")
	planetest.Eventually(t, "the command", func() bool { return p.Try("sh", "--", "test", "-e", "runs").Status == 0 })
	transcript, squadd := p.Squad("transcript"), filepath.Join(planetest.Bin(t), "squadd")
	intact := func() {
		t.Helper()
		updateIs(t, "", filepath.Join(p.Bin, "squad"), filepath.Join(p.Bin, "squadd"), filepath.Join(p.Bin, "squad-guest-linux-"+runtime.GOARCH))
		if now := p.Squad("transcript"); !strings.HasPrefix(now, transcript) {
			t.Errorf("the transcript was\n%s\nand is\n%s", transcript, now)
		}
		if _, err := os.Stat(filepath.Join(p.State, "update")); err == nil {
			t.Error("the update left its files behind")
		}
	}

	tampered, pid := updateRelease(t, "v2.0.0", updateStubs("")), p.Status().GetPid()
	connectRun(t, "sh", "-c", `echo >>"$0"/$1`, tampered, updateArchive("v2.0.0"))
	planetest.Contains(t, p.Refused("update", "--from", tampered), "does not match its checksum")
	planetest.Contains(t, p.Refused("update", "--from", updateRelease(t, "v2.0.0", map[string]string{"squad": "junk", "squadd": "junk"})), "does not run here")
	if p.Status().GetPid() != pid {
		t.Error("a release that could not be used stopped the plane")
	}

	wrecker := updateRelease(t, "v2.0.0", updateStubs(`echo half converted >"$2/squad.db"; echo cannot convert >&2; exit 1`))
	planetest.Contains(t, p.Refused("update", "--from", wrecker), "rolled back", "cannot convert")
	intact()

	unhealthy := updateRelease(t, "v2.0.0", updateStubs(`DOCKER_HOST=unix://$2/none exec `+squadd+` "$@"`))
	planetest.Contains(t, p.Refused("update", "--from", unhealthy), "rolled back", "Docker is not answering")
	intact()

	// The update itself is killed, while a plane on trial lets no client in.
	cut := p.Begin(nil, "update", "--from", updateRelease(t, "v2.0.0", updateStubs(`echo >"$2/squad.db"; touch "$HOME/hung"; exec sleep 600`)))
	planetest.Eventually(t, "the trial", func() bool { _, err := os.Stat(filepath.Join(p.Home(), "hung")); return err == nil })
	planetest.Contains(t, p.Refused("connect", "--here"), "an update is under way")
	planetest.Must(t, cut.Cmd.Process.Kill())
	cut.Wait()
	planetest.Contains(t, p.Refused("wake", "would be lost"), "being updated")
	planetest.Contains(t, p.Try("connect", "--here").Stderr, "rolling it back")
	intact()

	// The source is remembered, and a hold from before the update outlasts it.
	folder := httptest.NewServer(http.FileServer(http.Dir(updateRelease(t, "v2.0.1", nil))))
	defer folder.Close()
	planetest.Halt(t, p.State)
	planetest.Must(t, statedir.Hold(p.State, "it is being moved"))
	p.Squad("connect", "--here", "--from", folder.URL)
	p.Squad("update")
	updateIs(t, "v2.0.1", filepath.Join(p.Bin, "squad"), filepath.Join(p.Bin, "squadd"))
	planetest.Contains(t, p.Status().GetHeld(), "being moved")
	p.Squad("release")
	p.Sh("scout", "touch go")
	if out := waiting.Wait(); !strings.HasPrefix(out.Stdout, "result: ran\nalive") {
		t.Errorf("the turn that was in flight ended with %+v", out)
	}
	_, log := connectRead(t, filepath.Join(p.Home(), "job.log"))
	planetest.Lacks(t, log, "DATA RACE")
}

func TestAPlaneRefusesWhatItOnlyHalfUnderstands(t *testing.T) {
	t.Parallel()
	p := planetest.Start(t, planetest.Obey, planetest.NoDocker)
	p.Squad("new", "scout")
	const newer = "\xf8\x07\x01" // field 127 is true
	get, wake := &squadv1.GetAgentRequest{Agent: "scout"}, &squadv1.WakeRequest{Text: "hello"}
	get.ProtoReflect().SetUnknown([]byte(newer))
	wake.ProtoReflect().SetUnknown([]byte(newer))
	_, unary := squadv1.NewAgentServiceClient(p.Conn).GetAgent(t.Context(), get)
	stream, err := squadv1.NewTurnServiceClient(p.Conn).Wake(t.Context(), wake)
	planetest.Must(t, err)
	if _, err := stream.Recv(); status.Code(err) != codes.Unimplemented || status.Code(unary) != codes.Unimplemented {
		t.Errorf("a call gave %v, and a stream %v", unary, err)
	}
}
