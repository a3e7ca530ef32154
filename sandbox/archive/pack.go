// Package archive copies a file or a folder through a tar stream with one top-level item, as cp -r
// would. Both ends work under an os.Root, and unpacking trusts nothing in the stream.
package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/squadplane/squad/sandbox/files/safefile"
)

// Pack writes name, a path in root, as an archive whose top-level item is called top. Symlinks
// stay symlinks. Pipes, sockets and devices inside a folder are left out. After an error the archive
// has no end marker, so Unpack will not take it for whole.
func Pack(w io.Writer, root *os.Root, name, top string) error {
	p := NewPacker(w)
	if err := p.Add(root, name, top); err != nil {
		return err
	}
	return p.Close()
}

// Packer writes an archive of chosen items.
type Packer struct {
	out *tar.Writer
	buf []byte
}

// NewPacker begins an archive.
func NewPacker(w io.Writer) Packer { return Packer{tar.NewWriter(w), make([]byte, 64<<10)} }

// Folder adds an empty folder.
func (p Packer) Folder(name string) error {
	return p.out.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755})
}

// Close marks the archive as whole.
func (p Packer) Close() error { return p.out.Close() }

// Add adds name, a path in root, and all that it contains, under the name as.
func (p Packer) Add(root *os.Root, name, as string) error {
	info, err := root.Lstat(name)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return p.folder(root, name, as, info)
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := root.Readlink(name)
		if err != nil {
			return err
		}
		h := header(tar.TypeSymlink, as, info)
		h.Linkname = target
		return p.out.WriteHeader(h)
	}
	if err := safefile.Regular(name, info); err != nil {
		return err
	}
	return p.file(root, name, as)
}

func (p Packer) folder(root *os.Root, name, as string, info fs.FileInfo) error {
	dir, err := safefile.OpenRoot(root, name)
	if err != nil {
		return err
	}
	defer dir.Close()
	names, err := safefile.Names(dir, ".")
	if err != nil {
		return err
	}
	if err := p.out.WriteHeader(header(tar.TypeDir, as+"/", info)); err != nil {
		return err
	}
	slices.Sort(names)
	for _, child := range names {
		err := p.Add(dir, child, path.Join(as, child))
		if err == nil || errors.Is(err, safefile.ErrSpecial) || errors.Is(err, fs.ErrNotExist) {
			continue // What was deleted since the listing is no longer part of the folder.
		}
		if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Op != "write" {
			failed.Path = path.Join(name, failed.Path)
		}
		return err
	}
	return nil
}

func (p Packer) file(root *os.Root, name, as string) error {
	f, info, err := safefile.Open(root, name)
	if err != nil {
		return err
	}
	defer f.Close()
	h := header(tar.TypeReg, as, info)
	h.Size = info.Size()
	if err := p.out.WriteHeader(h); err != nil {
		return err
	}
	n, err := io.CopyBuffer(p.out, io.LimitReader(f, h.Size), p.buf)
	if err == nil && n < h.Size {
		return fmt.Errorf("%s shrank while it was being copied; copy it again", as)
	}
	return err
}

func header(kind byte, name string, info fs.FileInfo) *tar.Header {
	return &tar.Header{Typeflag: kind, Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
}
