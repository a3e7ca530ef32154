//go:build linux

// Package guest is the first process of a sandbox. It owns every command and its output, so
// both outlive a link, and it carries connections to its proxy port out to the plane.
package guest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/yamux"
	"golang.org/x/sys/unix"

	"github.com/squadplane/squad/sandbox/files"
	"github.com/squadplane/squad/sandbox/link"
)

type guest struct {
	hello    link.Hello
	commands *commands
	sessions *sessions
	egress   *egress
	tidy     *time.Timer
}

// tidyAfter is how long after the last request the guest gives back the memory that it used.
const tidyAfter = 5 * time.Second

// serve runs the guest until the container is killed.
func serve(agent string) error {
	if os.Getpid() != 1 {
		return errors.New("the guest must be the container's first process")
	}
	if err := harden(); err != nil {
		return err
	}
	// Both addresses are taken before any command could take them.
	listener, err := net.ListenUnix("unix", attachAddress())
	if err != nil {
		return err
	}
	out, err := listenEgress()
	if err != nil {
		return err
	}
	bash, noBash := exec.LookPath("bash")
	procs, err := newProcesses(bash)
	if err != nil {
		return err
	}
	g := &guest{
		hello:    link.Hello{Protocol: link.Protocol, Boot: strconv.FormatInt(time.Now().UnixNano(), 36)},
		commands: &commands{shells: shells{procs: procs}, byID: map[string]*command{}},
		sessions: &sessions{procs: procs, byID: map[string]*session{}},
		egress:   out,
		tidy:     time.AfterFunc(tidyAfter, debug.FreeOSMemory),
	}
	if noBash != nil {
		g.hello.Fault = "the image has no bash on its PATH; set sandbox.image to one that has"
	} else {
		setUpHome(procs, agent)
	}
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			time.Sleep(acceptPause)
			continue
		}
		go g.serveLink(conn)
	}
}

// acceptPause keeps a listener that is out of descriptors from spinning.
const acceptPause = 50 * time.Millisecond

// harden keeps the agent, which is the same user, from ending the guest by accident.
func harden() error {
	runtime.GOMAXPROCS(1) // fewer wake-ups for each command, and less memory
	debug.SetGCPercent(50)

	// The kernel protects a first process only from signals that it has no handler for, and Go installs
	// handlers. They are caught rather than ignored, because commands would inherit the ignoring.
	dropped := make(chan os.Signal, 1)
	for s := syscall.SIGHUP; s <= syscall.SIGSYS; s++ {
		if s != syscall.SIGCHLD && s != syscall.SIGURG {
			signal.Notify(dropped, s)
		}
	}

	// Go aborts if it cannot make a thread, so make them before the process limit can be reached.
	const spareThreads = 8
	var locked sync.WaitGroup
	locked.Add(spareThreads)
	for range spareThreads {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		}()
	}
	return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
}

func (g *guest) serveLink(attach *net.UnixConn) {
	defer attach.Close()
	stream, err := receiveStream(attach)
	if err != nil {
		return
	}
	defer stream.Close()
	mux, err := link.Serve(stream, g.hello)
	if err != nil {
		return
	}
	defer mux.Close()
	go func() {
		// The attach process says nothing more; this returns when it dies.
		_, _ = attach.Read(make([]byte, 1))
		_ = mux.Close()
	}()
	g.egress.mux.Store(mux)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	for {
		s, err := mux.AcceptStream()
		if err != nil {
			return
		}
		go g.serveStream(ctx, s)
	}
}

// serveStream answers requests until one takes the stream over. ctx ends with the link.
func (g *guest) serveStream(ctx context.Context, stream *yamux.Stream) {
	conn := link.NewConn(stream, nil)
	defer conn.Close()
	defer g.tidy.Reset(tidyAfter)
	for {
		req, err := link.ReadRequest(conn)
		if err != nil {
			return
		}
		var result link.Result
		switch req.Op {
		case link.OpRun:
			result, err = g.commands.start(req).follow(ctx, conn, req.From)
		case link.OpCollect:
			result, err = g.commands.find(req.ID).follow(ctx, conn, req.From)
		case link.OpKill:
			if !g.sessions.kill(req.ID) {
				result = g.commands.kill(req.ID)
			}
		case link.OpResize:
			g.sessions.resize(req)
		case link.OpReset:
			g.egress.reset(stream.Session(), req.Stream)
		case link.OpStatus:
			g.commands.shells.dismiss()
			result = link.Result{Foreground: g.commands.anyRunning(), Busy: anyProcess()}
		case link.OpSession:
			g.sessions.serve(ctx, conn, req)
			return
		case link.OpDial:
			dial(conn, req.Port)
			return
		case link.OpFiles:
			files.Serve(ctx, conn, link.Home)
			return
		default:
			result.Fault = fmt.Sprintf("unknown request %q", req.Op)
		}
		if err != nil || link.WriteResult(conn, result) != nil {
			return
		}
		if req.More {
			g.commands.shells.prepare()
		}
		g.tidy.Reset(tidyAfter)
	}
}
