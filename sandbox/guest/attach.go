//go:build linux

package guest

import (
	"errors"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/squadplane/squad/sandbox/link"
)

func attachAddress() *net.UnixAddr { return &net.UnixAddr{Net: "unix", Name: "@squad-guest"} }

// attach hands this process's stdin and stdout to the guest, so that no byte of the link has
// to be relayed, and stays until the guest is done with them.
func attach() error {
	deadline := time.Now().Add(10 * time.Second)
	conn, err := net.DialUnix("unix", nil, attachAddress())
	for err != nil {
		if time.Now().After(deadline) {
			return err
		}
		time.Sleep(2 * time.Millisecond) // the guest is still starting
		conn, err = net.DialUnix("unix", nil, attachAddress())
	}
	defer conn.Close()
	if _, _, err := conn.WriteMsgUnix([]byte{0}, unix.UnixRights(0, 1), nil); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, conn)
	return err
}

// stdio is an attach process's stdin and stdout.
type stdio struct{ in, out *os.File }

func (s stdio) Read(p []byte) (int, error)  { return s.in.Read(p) }
func (s stdio) Write(p []byte) (int, error) { return s.out.Write(p) }
func (s stdio) Close() error                { return errors.Join(s.in.Close(), s.out.Close()) }

// receiveStream takes what attach sends. Only the runtime can start a process as its user.
func receiveStream(conn *net.UnixConn) (io.ReadWriteCloser, error) {
	var peer *unix.Ucred
	err := control(conn, func(fd int) (err error) {
		peer, err = unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		return err
	})
	if err != nil || peer.Uid != link.AttachUID {
		return nil, errors.New("not the attach process")
	}
	oob := make([]byte, unix.CmsgSpace(2*4))
	_, n, _, _, err := conn.ReadMsgUnix(make([]byte, 1), oob)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(oob[:n])
	if err != nil || len(messages) != 1 {
		return nil, link.ErrMalformed
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil || len(fds) != 2 {
		return nil, link.ErrMalformed
	}
	for _, fd := range fds {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, 1<<20) // only a matter of speed
	}
	return stdio{pollable(fds[0]), pollable(fds[1])}, nil
}
