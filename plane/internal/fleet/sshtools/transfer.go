package sshtools

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/pkg/sftp"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/core/tool"
	"github.com/squadplane/squad/plane/internal/fleet/hosts"
)

const (
	maxFile = 16 << 30
	// window is how much is asked for at once, which SFTP splits into requests that travel together.
	window = 2 << 20
	// Files in /proc and /sys claim a small size that is not theirs, so a small file is read to its
	// end first, up to maxUnsized.
	smallFile, maxUnsized = 64 << 10, 16 << 20
)

// transfer is one host's part of a call. Its context ends if it stands still for too long.
type transfer struct {
	ctx   context.Context
	alive func()
	say   func(line string)
	// result is set by the step that completes the transfer.
	result part
}

// watched runs a transfer, and ends it if nothing moves for fleet.timeout.
func (k kit) watched(ctx context.Context, say func(line string), fn func(*transfer) error) (part, error) {
	limit := k.Hosts.Timeout()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(limit, func() { cancel(fmt.Errorf("nothing moved for %s", limit)) })
	defer stall.Stop()
	t := &transfer{ctx: ctx, alive: func() { stall.Reset(limit) }, say: say}
	err := fn(t)
	if err != nil && !errors.Is(err, tool.ErrOutcomeUnknown) {
		err = cmp.Or(context.Cause(ctx), err)
	}
	return t.result, err
}

// each runs a transfer for every host at once, and reports their results.
func (k kit) each(ctx context.Context, call tool.Call, hostNames []string, fn func(t *transfer, host string) error) (tool.Result, error) {
	say := teller(call)
	return report(hosts.Each(ctx, k.Hosts, call, hostNames, func(ctx context.Context, host string) (part, error) {
		return k.watched(ctx, func(line string) { say(host + ": " + line) }, func(t *transfer) error { return fn(t, host) })
	}))
}

// file is a file that is being copied. Reading gives exactly size bytes, or an error.
type file struct {
	io.Reader
	name string
	size int64
	mode fs.FileMode
}

func (t *transfer) file(r io.Reader, name string, size int64, mode fs.FileMode) (file, error) {
	if size > maxFile {
		return file{}, fault.Invalid.New("%s has %s, and the limit is %s", name, units.BytesSize(float64(size)), units.BytesSize(maxFile))
	}
	return file{&progress{t: t, r: r, size: size, told: time.Now()}, path.Base(name), size, mode.Perm()}, nil
}

type progress struct {
	t          *transfer
	r          io.Reader
	size, done int64
	told       time.Time
}

func (p *progress) Read(b []byte) (int, error) {
	if err := context.Cause(p.t.ctx); err != nil {
		return 0, err
	}
	if p.done == p.size {
		return 0, io.EOF
	}
	n, err := p.r.Read(b[:min(int64(len(b)), p.size-p.done)])
	p.done += int64(n)
	p.t.alive()
	if time.Since(p.told) >= time.Second {
		p.told = time.Now()
		p.t.say(fmt.Sprintf("%s of %s (%d%%)", units.BytesSize(float64(p.done)), units.BytesSize(float64(p.size)), 100*p.done/p.size))
	}
	// This must not be an EOF, which the SFTP client takes for the proper end.
	if p.done < p.size && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)) {
		err = fmt.Errorf("the file ended after %d of its %d bytes", p.done, p.size)
	}
	return n, err
}

func about(name string, err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	if status, ok := errors.AsType[*sftp.StatusError](err); ok && status.FxCode() == sftp.ErrSSHFxFailure {
		return fmt.Errorf("%s: the host failed without saying why; its disk may be full or read-only", name)
	}
	return fmt.Errorf("%s: %w", name, err)
}

func notAFile(name string) error {
	return fault.Invalid.New("%s is not an ordinary file; pack a folder with tar first", name)
}

// fromHost calls fn with a host's file. One that grows meanwhile is taken as it was at the start.
func (k kit) fromHost(t *transfer, host, asked string, anywhere bool, fn func(file) error) error {
	return k.reading(t, host, asked, anywhere, func(c *sftp.Client, name string) error {
		info, err := c.Stat(name)
		if err != nil {
			return about(asked, err)
		} else if !info.Mode().IsRegular() {
			return notAFile(asked)
		}
		source, err := c.Open(name)
		if err != nil {
			return about(asked, err)
		}
		defer source.Close()
		var content io.Reader = bufio.NewReaderSize(source, window)
		size := info.Size()
		if size <= smallFile {
			whole, err := readSmall(source)
			if err != nil {
				return about(asked, err)
			}
			content, size = bytes.NewReader(whole), int64(len(whole))
		}
		f, err := t.file(content, asked, size, info.Mode())
		if err != nil {
			return err
		}
		return fn(f)
	})
}

// readSmall reads a packet at a time: the library takes a short answer to one of several for the end.
func readSmall(source io.Reader) ([]byte, error) {
	var whole bytes.Buffer
	n, err := io.CopyBuffer(struct{ io.Writer }{&whole}, io.LimitReader(source, maxUnsized+1), make([]byte, 32<<10))
	if n > maxUnsized {
		err = errors.New("it has no settled size")
	}
	return whole.Bytes(), err
}

// fromSandbox calls fn with a file of the agent's.
func (k kit) fromSandbox(t *transfer, agent, name string, fn func(file) error) error {
	from, to := io.Pipe()
	defer from.Close()
	go func() { to.CloseWithError(k.Boxes.Files(agent).Download(t.ctx, name, to)) }()
	packed := tar.NewReader(from)
	header, err := packed.Next()
	switch {
	case err != nil:
		return err
	case header.Typeflag == tar.TypeSymlink:
		return fault.Invalid.New("%s is a link to %q; name the file itself", name, header.Linkname)
	case header.Typeflag != tar.TypeReg:
		return notAFile(name)
	}
	f, err := t.file(packed, name, header.Size, header.FileInfo().Mode())
	if err != nil {
		return err
	}
	return fn(f)
}

func saved(f file, name string) part {
	return part{verdict: fmt.Sprintf("wrote %d bytes to %s", f.size, name)}
}

// toSandbox writes a file in the agent's sandbox, where it appears under its name only once it is
// whole.
func (k kit) toSandbox(t *transfer, agent, to string, f file) error {
	if strings.HasSuffix(to, "/") {
		to += f.name
	}
	t.result = saved(f, to)
	return k.Boxes.Files(agent).WriteFrom(t.ctx, to, f)
}

// destination returns the file that to stands for, past a folder or a link, and what is there now.
func destination(c *sftp.Client, to, base string) (name string, old fs.FileInfo, err error) {
	name = onHost(to)
	old, err = c.Stat(name)
	if err == nil && old.IsDir() || strings.HasSuffix(to, "/") {
		name = path.Join(name, base)
		old, err = c.Stat(name)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return name, nil, nil
	case err != nil:
		return "", nil, about(name, err)
	case !old.Mode().IsRegular():
		return "", nil, notAFile(name)
	}
	name, err = c.RealPath(name)
	return name, old, err
}

// toHost writes beside the destination, and renames once all is on disk.
func toHost(t *transfer, c *sftp.Client, to string, overwrite bool, f file) error {
	name, old, err := destination(c, to, f.name)
	if err != nil {
		return err
	} else if old != nil && !overwrite {
		return fault.Exists.New("%s exists; set overwrite to replace it", name)
	}
	temp := path.Join(path.Dir(name), ".squad-"+rand.Text()+".part")
	out, err := c.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return about("cannot write in "+path.Dir(name), err)
	}
	if err = cmp.Or(fill(c, out, f, old), out.Close(), context.Cause(t.ctx)); err != nil {
		_ = c.Remove(temp) // it stays if the host is gone, under a name that nothing uses
		return about(name, err)
	}
	rename := c.Rename // which refuses a file that has appeared meanwhile
	if old != nil {
		rename = c.PosixRename
	}
	if err := rename(temp, name); err != nil {
		if c.Remove(temp) != nil {
			return fmt.Errorf("%w: %w", tool.ErrOutcomeUnknown, about(name, err))
		}
		return about(name, err)
	}
	t.result = saved(f, name)
	return nil
}

// fill gives a file the owner and mode of the one that it replaces, or else its source's mode under
// the host's umask, and then its content.
func fill(c *sftp.Client, out *sftp.File, f file, old fs.FileInfo) error {
	made, err := out.Stat()
	if err != nil {
		return err
	}
	mode := f.mode & (made.Mode() | made.Mode()&0o444>>2)
	if old != nil {
		mode = old.Mode()
		was, is := old.Sys().(*sftp.FileStat), made.Sys().(*sftp.FileStat)
		if (was.UID != is.UID || was.GID != is.GID) && out.Chown(int(was.UID), int(was.GID)) != nil {
			return fmt.Errorf("this account cannot give a new file the owner and group of the old one (%d:%d); upload it under another name", was.UID, was.GID)
		}
	}
	if err := out.Chmod(mode.Perm()); err != nil {
		return err
	}
	if _, err := out.ReadFromWithConcurrency(f, window/(32<<10)); err != nil {
		return err
	}
	if _, ok := c.HasExtension("fsync@openssh.com"); ok {
		return out.Sync()
	}
	return nil
}
