//go:build linux

package guest

import (
	"errors"
	"io"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/squadplane/squad/sandbox/link"
)

// pollable wraps a descriptor so that deadlines work and a read blocks no thread.
func pollable(fd int) *os.File {
	_ = unix.SetNonblock(fd, true)
	return os.NewFile(uintptr(fd), "")
}

// control runs f on c's descriptor without making it blocking, as File.Fd can.
func control(c syscall.Conn, f func(fd int) error) error {
	raw, err := c.SyscallConn()
	if err != nil {
		return err
	}
	var inner error
	err = raw.Control(func(fd uintptr) { inner = f(int(fd)) })
	return errors.Join(err, inner)
}

// The end of a pipe that the guest keeps.
const (
	readEnd  = 0
	writeEnd = 1
)

// pipe returns the guest's end of a new pipe, and the descriptor to give to a child.
func pipe(keep int) (*os.File, int, error) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
		return nil, -1, err
	}
	return pollable(fds[keep]), fds[1-keep], nil
}

// openTerminal is like pipe for a PTY.
func openTerminal(rows, cols uint16) (*os.File, int, error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	fd, err := unix.Open("/dev/ptmx", flags, 0)
	if err != nil {
		return nil, -1, err
	}
	master := pollable(fd)
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	err = errors.Join(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0), setSize(master, rows, cols))
	if err == nil {
		fd, err = unix.Open("/dev/pts/"+strconv.Itoa(int(number)), flags, 0)
	}
	if err != nil {
		_ = master.Close()
		return nil, -1, err
	}
	return master, fd, nil
}

func setSize(terminal *os.File, rows, cols uint16) error {
	return control(terminal, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: cols})
	})
}

// lingerFor is how long output is awaited after an exit, and only if another process still has
// the pipe: it may be a filter, as in `exec > >(tee log)`.
const lingerFor = 25 * time.Millisecond

var buffers = sync.Pool{New: func() any { return new([link.Chunk]byte) }}

// linger makes a drain of f end soon, its process having exited.
func linger(f *os.File) { _ = f.SetReadDeadline(time.Now().Add(lingerFor)) }

// drain passes on what f yields until it ends, or until linger's time is up and all that was
// written by then is read. It reports whether a background process still has the other end.
func drain(f *os.File, sink func([]byte)) (stillOpen bool) {
	buf := buffers.Get().(*[link.Chunk]byte)
	defer buffers.Put(buf)
	for {
		n, err := f.Read(buf[:])
		if n > 0 {
			sink(buf[:n])
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		if err != nil {
			return false
		}
	}
	_ = control(f, func(fd int) error {
		// At most the pipe's capacity, or a child that keeps writing would keep this going.
		left, err := unix.FcntlInt(uintptr(fd), unix.F_GETPIPE_SZ, 0)
		if err != nil {
			left = 128 << 10 // more than a terminal buffers
		}
		for left > 0 {
			n, _ := unix.Read(fd, buf[:])
			if n <= 0 {
				break
			}
			sink(buf[:n])
			left -= n
		}
		return nil
	})
	return true
}

// release closes a drained pipe. If a background process still writes to it, that waits until it is done,
// or SIGPIPE would kill it.
func release(f *os.File, stillOpen bool) {
	if !stillOpen {
		_ = f.Close()
		return
	}
	go func() {
		defer f.Close()
		_ = f.SetReadDeadline(time.Time{})
		_, _ = io.Copy(io.Discard, f)
	}()
}

// memoryFile returns an empty file that has no name.
func memoryFile() (*os.File, error) {
	fd, err := unix.MemfdCreate("squad", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), ""), nil
}
