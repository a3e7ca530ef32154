package link

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
)

// Limits on what crosses a link.
const (
	Chunk      = 32 << 10      // output in one frame
	MaxScript  = 8 << 20       // a command's text
	maxRequest = 8 * MaxScript // JSON may take six bytes for one
	maxReply   = 2 * Chunk
)

// ErrMalformed means that the other side broke the protocol.
var ErrMalformed = errors.New("malformed message on the sandbox link")

// Op is what a Request asks for.
type Op string

// The last three take their stream over. After any other, it can carry another Request.
const (
	OpRun     Op = "run"     // start a command unless its ID is known, then as OpCollect
	OpCollect Op = "collect" // output from an offset, then the Result
	OpKill    Op = "kill"    // kill a command or session; the Result comes once it is dead
	OpResize  Op = "resize"  // resize a session's terminal
	OpReset   Op = "reset"   // the proxy connection on a Stream is about to be cut off, not ended
	OpStatus  Op = "status"  // end the shells that were started ahead, and report what is running
	OpSession Op = "session" // a Result once started, raw stdin in, output out, a last Result
	OpDial    Op = "dial"    // a Result, then the raw connection
	OpFiles   Op = "files"   // the stream belongs to package files
)

// Request is the plane's message to the guest.
type Request struct {
	Op       Op
	ID       string        `json:",omitempty"`
	From     int64         `json:",omitempty"`
	Script   string        `json:",omitempty"`
	Argv     []string      `json:",omitempty"`
	Dir      string        `json:",omitempty"`
	Timeout  time.Duration `json:",omitempty"`
	Terminal bool          `json:",omitempty"`
	Term     string        `json:",omitempty"`
	Rows     uint16        `json:",omitempty"`
	Cols     uint16        `json:",omitempty"`
	Port     int           `json:",omitempty"`
	Stream   uint32        `json:",omitempty"`
	// More says that another command is likely to follow this one.
	More bool `json:",omitempty"`
}

// Result ends the guest's answer to a Request.
type Result struct {
	Fault      string `json:",omitempty"`
	Unknown    bool   `json:",omitempty"` // no such ID
	Status     int    `json:",omitempty"`
	TimedOut   bool   `json:",omitempty"`
	Dir        string `json:",omitempty"`
	Foreground bool   `json:",omitempty"` // a command is running
	Busy       bool   `json:",omitempty"` // any process is
}

// Kind says what a frame contains.
type Kind byte

// The kinds of frame.
const (
	kindRequest Kind = iota + 1
	kindResult
	Stdout
	Stderr
)

// Piece is a part of a process's output.
type Piece struct {
	Kind   Kind
	Offset int64 // in a command's whole output
	Data   []byte
}

// A frame is a kind, a 32-bit length, a 64-bit offset and the payload.
const headerSize = 13

// WritePiece sends at most Chunk bytes of output.
func WritePiece(w io.Writer, p Piece) error {
	frame := make([]byte, headerSize, headerSize+len(p.Data))
	frame[0] = byte(p.Kind)
	binary.BigEndian.PutUint32(frame[1:], uint32(len(p.Data)))
	binary.BigEndian.PutUint64(frame[5:], uint64(p.Offset))
	_, err := w.Write(append(frame, p.Data...))
	return err
}

func readPiece(r io.Reader, limit uint32) (Piece, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return Piece{}, err
	}
	size := binary.BigEndian.Uint32(header[1:])
	if size > limit {
		return Piece{}, fmt.Errorf("%w: a frame of %d bytes", ErrMalformed, size)
	}
	p := Piece{Kind(header[0]), int64(binary.BigEndian.Uint64(header[5:])), make([]byte, size)}
	_, err := io.ReadFull(r, p.Data)
	return p, err
}

func writeMessage[M Request | Result](w io.Writer, kind Kind, message M) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return WritePiece(w, Piece{Kind: kind, Data: data})
}

func decode[M Request | Result](p Piece, kind Kind) (message M, err error) {
	if p.Kind != kind || json.Unmarshal(p.Data, &message) != nil {
		err = ErrMalformed
	}
	return message, err
}

// WriteRequest sends a Request.
func WriteRequest(w io.Writer, r Request) error { return writeMessage(w, kindRequest, r) }

// WriteResult sends a Result.
func WriteResult(w io.Writer, r Result) error { return writeMessage(w, kindResult, r) }

// ReadRequest reads one Request and nothing beyond it.
func ReadRequest(r io.Reader) (Request, error) {
	p, err := readPiece(r, maxRequest)
	if err != nil {
		return Request{}, err
	}
	return decode[Request](p, kindRequest)
}

// ReadResult reads up to the next Result and nothing beyond it, passing on the output that
// comes first. With a nil onPiece, no output is allowed.
func ReadResult(r io.Reader, onPiece func(Piece) error) (Result, error) {
	for {
		p, err := readPiece(r, maxReply)
		if err != nil {
			return Result{}, err
		}
		if onPiece == nil || p.Kind != Stdout && p.Kind != Stderr {
			return decode[Result](p, kindResult)
		}
		if err := onPiece(p); err != nil {
			return Result{}, err
		}
	}
}
