// Package link is the protocol between the plane and a sandbox's guest: one byte stream,
// multiplexed with yamux, carrying typed messages of bounded size.
//
// The guest greets with one line. Each stream that the plane opens then begins with a Request;
// each that the guest opens is one connection to its proxy port.
package link

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/yamux"
)

// GuestPath is where the guest is in a sandbox, and the name that it is run by.
const GuestPath = "/.squad-guest"

// Protocol changes whenever a plane could misunderstand an older guest.
const Protocol = 1

// What the runtime and the guest agree on.
const (
	Home      = "/home/agent"
	Workspace = Home + "/workspace"
	Self      = Home + "/.self"

	AgentUID = 1000
	// AttachUID is the user of the process that keeps a link open. The agent cannot signal it.
	AttachUID = 64999
	// ProxyAddress is where the guest listens for egress.
	ProxyAddress = "127.0.0.1:3128"
	// MaxEgress is how many connections a sandbox may have open to the plane.
	MaxEgress = 128
)

const (
	// The plane's window is yamux's smallest, because a guest can fill it on every stream.
	// The guest's is wide enough for downloads to run at the speed of the engine's pipe.
	planeWindow = 256 << 10
	guestWindow = 2 << 20
)

// Hello is the guest's greeting.
type Hello struct {
	Protocol int
	Boot     string // differs each time the guest starts
	Fault    string // why this sandbox cannot work, if so
}

// ErrProtocol means that the guest is from a release with another Protocol.
var ErrProtocol = errors.New("the sandbox's guest is from another release")

// Connect reads the greeting and starts the plane's side of a link.
func Connect(stream io.ReadWriteCloser) (*yamux.Session, Hello, error) {
	var hello Hello
	in := bufio.NewReader(stream)
	line, err := in.ReadSlice('\n')
	if err != nil {
		return nil, hello, fmt.Errorf("the guest did not answer: %w", err)
	}
	if json.Unmarshal(line, &hello) != nil {
		return nil, hello, fmt.Errorf("the guest did not answer: %.300q", line)
	}
	if hello.Protocol != Protocol {
		return nil, hello, ErrProtocol
	}
	session, err := yamux.Client(&wire{in: in, out: stream}, config(planeWindow))
	return session, hello, err
}

// Serve greets the plane and starts the guest's side of a link.
func Serve(stream io.ReadWriteCloser, hello Hello) (*yamux.Session, error) {
	if err := json.NewEncoder(stream).Encode(hello); err != nil {
		return nil, err
	}
	return yamux.Server(&wire{in: bufio.NewReader(stream), out: stream}, config(guestWindow))
}

func config(window uint32) *yamux.Config {
	c := yamux.DefaultConfig()
	c.EnableKeepAlive = false // an idle link costs no CPU
	c.ConnectionWriteTimeout = time.Minute
	c.MaxStreamWindowSize = window
	c.LogOutput = io.Discard
	return c
}
