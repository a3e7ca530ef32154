package release

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
)

// The two programs that every installation has.
const (
	Client = "squad"
	Daemon = "squadd"
)

const maxUnpacked = 2 << 30

// PlanePrograms names the daemon and the guests that it looks for beside itself.
func PlanePrograms() []string {
	return []string{Daemon, "squad-guest-linux-amd64", "squad-guest-linux-arm64"}
}

// Programs names every program of a release.
func Programs() []string { return append(PlanePrograms(), Client) }

// OwnDir returns the folder that this program is really in, whatever symlink it was started by.
func OwnDir() (string, error) {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	return filepath.Dir(self), err
}

// Unpack puts an archive's programs in dir. Nothing else is taken from it, not even their folder.
func Unpack(archive io.Reader, dir string) error {
	if err := unpack(archive, dir); err != nil {
		return fmt.Errorf("unpacking the release: %w", err)
	}
	for _, name := range []string{Client, Daemon} {
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			return fmt.Errorf("the release's archive has no %s; make it with `make dist`", name)
		}
	}
	return nil
}

func unpack(archive io.Reader, dir string) error {
	unzipped, err := gzip.NewReader(archive)
	if err != nil {
		return err
	}
	content := io.LimitReader(unzipped, maxUnpacked)
	for files := tar.NewReader(content); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			// gzip's own check comes at the very end.
			_, err = io.Copy(io.Discard, content)
			return err
		} else if err != nil {
			return err
		}
		name := path.Base(header.Name)
		if header.Typeflag != tar.TypeReg || header.Mode&0o100 == 0 || !slices.Contains(Programs(), name) {
			continue
		}
		file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, files)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
}

// Tar writes those of the programs that dir has as a tar stream.
func Tar(w io.Writer, dir string) error {
	files := tar.NewWriter(w)
	for _, name := range Programs() {
		if err := add(files, filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return files.Close()
}

func add(files *tar.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err == nil {
		err = files.WriteHeader(&tar.Header{Name: info.Name(), Size: info.Size(), Mode: 0o755, ModTime: info.ModTime()})
	}
	if err == nil {
		_, err = io.Copy(files, file)
	}
	return err
}
