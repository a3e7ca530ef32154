package update

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/squadplane/squad/proto/statedir"
)

// replaceable refuses a folder whose programs are not this user's to replace.
func replaceable(dir string) error {
	if dir == "/usr/bin" {
		return errors.New("the programs in /usr/bin belong to the package manager; install the release's .deb, then run squad connect to restart a plane on this computer")
	}
	if err := unix.Access(dir, unix.W_OK); err != nil {
		return fmt.Errorf("this user cannot replace the programs in %s (%w); install squad in a folder of your own, such as ~/.local/bin, and run squad connect", dir, err)
	}
	return nil
}

// install copies those of the named files that from has. Each is replaced whole, and durably.
func install(from, to string, names ...string) error {
	for _, name := range names {
		if err := replace(filepath.Join(from, name), filepath.Join(to, name)); err != nil {
			return err
		}
	}
	return statedir.Sync(to)
}

// mirror is install that also removes the named files that from lacks.
func mirror(from, to string, names ...string) error {
	for _, name := range names {
		if _, err := os.Stat(filepath.Join(from, name)); errors.Is(err, fs.ErrNotExist) {
			if err := statedir.Remove(filepath.Join(to, name)); err != nil {
				return err
			}
		}
	}
	return install(from, to, names...)
}

func replace(from, to string) error {
	source, err := os.Open(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	target, err := renameio.NewPendingFile(to, renameio.WithTempDir(filepath.Dir(to)), renameio.WithStaticPermissions(info.Mode().Perm()), renameio.WithExistingPermissions())
	if err != nil {
		return err
	}
	if _, err = io.Copy(target, source); err == nil {
		err = target.CloseAtomicallyReplace()
	}
	return errors.Join(err, target.Cleanup())
}
