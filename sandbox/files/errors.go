package files

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"syscall"

	"github.com/squadplane/squad/sandbox/archive"
	"github.com/squadplane/squad/sandbox/files/safefile"
)

// Besides these, errors.Is finds fs.ErrNotExist, fs.ErrExist, fs.ErrPermission and, for a request
// that makes no sense for its file, fs.ErrInvalid.
var (
	// ErrOutside is for a path that leaves the home. It is also fs.ErrPermission.
	ErrOutside = fmt.Errorf("outside the home folder: %w", fs.ErrPermission)
	// ErrTooLarge is for a file or an answer over its limit, and for a full disk.
	ErrTooLarge = errors.New("too large")
	// ErrLost means that no proper answer came. The work may or may not have been done.
	ErrLost = errors.New("the sandbox gave no proper answer")
)

// kind is an error that keeps its identity across the link, and the others that count as it.
type kind struct {
	name string
	is   []error
}

var kinds = []kind{
	{"outside", []error{ErrOutside}},
	{"missing", []error{fs.ErrNotExist}},
	{"exists", []error{fs.ErrExist}},
	{"denied", []error{fs.ErrPermission, syscall.EROFS}},
	{"large", []error{ErrTooLarge, syscall.ENOSPC, syscall.EDQUOT}},
	{"invalid", []error{
		fs.ErrInvalid, archive.ErrInvalid, safefile.ErrSpecial,
		syscall.EISDIR, syscall.ENOTDIR, syscall.ELOOP, syscall.ENAMETOOLONG, syscall.EINVAL,
	}},
}

// failure is an error as it crosses the link.
type failure struct{ Kind, Message string }

func (f *failure) Error() string { return f.Message }

func (f *failure) Unwrap() error {
	for _, k := range kinds {
		if k.name == f.Kind {
			return k.is[0]
		}
	}
	return nil
}

func fail(is error, format string, args ...any) error {
	return &failure{Kind: kindOf(is), Message: fmt.Sprintf(format, args...)}
}

func kindOf(err error) string {
	for _, k := range kinds {
		if slices.ContainsFunc(k.is, func(is error) bool { return errors.Is(err, is) }) {
			return k.name
		}
	}
	return ""
}

// describe words an error for the client. A path that is given replaces the one in the error, so
// that people read the path as they wrote it, and no system call's name.
func describe(err error, path string) *failure {
	f := &failure{Kind: kindOf(err), Message: err.Error()}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		f.Message = cmp.Or(path, failed.Path) + ": " + failed.Err.Error()
	}
	return f
}
