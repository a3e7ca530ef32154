package tty

import (
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxInput is the most that the plane takes in any one message or file.
const MaxInput = 1 << 20

// ErrTooLarge refuses input beyond MaxInput.
var ErrTooLarge = errors.New("the input is over the limit of 1 MiB; give an agent a large file with squad cp")

// ReadAll reads a file or a pipe whole, refusing at once one that the plane would refuse.
func ReadAll(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxInput+1))
	if len(data) > MaxInput {
		return nil, ErrTooLarge
	}
	return data, err
}

// Decode reads text as a person saved it, honouring its byte order mark.
func Decode(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
}

// ReadText is ReadAll for text.
func ReadText(r io.Reader) (string, error) {
	data, err := ReadAll(Decode(r))
	return string(data), err
}
