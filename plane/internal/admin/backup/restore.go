package backup

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/proto/chunk"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
	"github.com/squadplane/squad/proto/statedir"
)

// A restore unpacks into stagingName. Renaming that folder to stagedName commits it.
const (
	stagingName = "restore.tmp"
	stagedName  = "restore.ready"
	// homesName, in the staging folder, has a file for each agent whose volumes may have been made.
	homesName   = "homes"
	maxContents = 4 << 20
)

// stage checks and unpacks a backup for Finish. If it fails, the plane is as it was.
func (s *service) stage(ctx context.Context, in *chunk.Reader, passphrase string) (*squadv1.BackupContents, error) {
	if err := s.checkEmpty(); err != nil {
		return nil, err
	}
	if err := s.discard(ctx); err != nil {
		return nil, err
	}
	staging := filepath.Join(s.Dir, stagingName)
	contents, err := s.unpack(ctx, in, passphrase, staging)
	if err == nil {
		err = s.adopt(staging, contents)
	}
	if err == nil {
		err = os.Rename(staging, filepath.Join(s.Dir, stagedName))
	}
	if err != nil {
		s.discardOrLog(context.WithoutCancel(ctx))
		return nil, store.Full(s.Dir, cmp.Or(in.Err(), err))
	}
	// There is no way back from the rename, and Finish syncs again.
	_ = store.SyncDir(s.Dir)
	return contents, nil
}

func (s *service) checkEmpty() error {
	// Update takes the settings' lock, so this waits for a change that began before the restore did.
	return s.Settings.Update(func(now *squadv1.Settings) error {
		has := "settings"
		if names := s.Agents.Names(); len(names) > 0 {
			has = "agents, such as " + names[0]
		} else if proto.Size(now) == 0 {
			return nil
		}
		return fault.Precondition.New("this plane has %s, and a restore overwrites nothing; start an empty one with `squadd --state NEW_DIR`, and restore with that --state", has)
	})
}

func (s *service) unpack(ctx context.Context, in io.Reader, passphrase, staging string) (*squadv1.BackupContents, error) {
	r, err := newReader(in, passphrase)
	if err != nil {
		return nil, err
	}
	contents, err := readContents(r)
	if err == nil {
		err = r.next()
	}
	for err == nil && r.entry != nil {
		name, _, isHome := strings.Cut(strings.TrimPrefix(r.entry.Name, homesFolder), "/")
		if !isHome || !strings.HasPrefix(r.entry.Name, homesFolder) || !agent.ValidName(name) || !slices.Contains(contents.GetAgents(), name) {
			err = s.readStateFile(r, staging)
		} else if err = save(filepath.Join(staging, homesName, name), strings.NewReader("")); err == nil {
			err = s.readHome(ctx, r, name)
		}
	}
	return contents, err
}

func readContents(r *reader) (*squadv1.BackupContents, error) {
	listing, err := io.ReadAll(io.LimitReader(r, maxContents))
	if err != nil {
		return nil, err
	}
	contents := &squadv1.BackupContents{}
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(listing, contents); err != nil {
		return nil, damaged(err)
	}
	if int(contents.GetStoreFormat()) > store.Format {
		return nil, fault.Precondition.New("this backup is from a newer squad (%.40s); run `squad update` first", contents.GetVersion())
	}
	return contents, nil
}

func (s *service) readStateFile(r *reader, staging string) error {
	name, isState := strings.CutPrefix(r.entry.Name, stateFolder)
	known := name == store.FileName || name == secret.KeyFile || slices.Contains(s.Folders, path.Dir(name))
	if !isState || !known || name != path.Clean(name) || r.entry.Typeflag != tar.TypeReg {
		return fault.Invalid.New("the backup holds %.200q, which this squad does not know; it is damaged, or needs `squad update`", r.entry.Name)
	}
	if err := save(filepath.Join(staging, name), r); err != nil {
		return err
	}
	return r.next()
}

func save(to string, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return cmp.Or(err, file.Sync(), file.Close(), store.SyncDir(filepath.Dir(to)))
}

// adopt makes the unpacked state this plane's. It takes this plane's id, so its containers and
// volumes are never the original's, and this plane's secrets, so that none is overwritten.
func (s *service) adopt(staging string, contents *squadv1.BackupContents) (err error) {
	if _, err := os.Stat(filepath.Join(staging, store.FileName)); err != nil {
		return damaged(errors.New("it has no store"))
	}
	db, err := store.Open(staging)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	vault, err := secret.Open(db, staging)
	if err != nil {
		return err
	}
	if err := cmp.Or(db.SetPlaneID(s.DB.PlaneID()), s.Secrets.CopyTo(vault)); err != nil {
		return err
	}
	contents.MissingSecrets = slices.DeleteFunc(contents.MissingSecrets, func(name string) bool {
		return vault.Source(name) != squadv1.SecretSource_SECRET_SOURCE_UNSPECIFIED
	})
	return statedir.Hold(staging, "it was restored from a backup of "+contents.GetTaken().AsTime().Format(time.DateTime)+" UTC")
}

// discard removes what an unfinished restore left, or a new agent would inherit its volumes.
func (s *service) discard(ctx context.Context) error {
	staging := filepath.Join(s.Dir, stagingName)
	homes, err := os.ReadDir(filepath.Join(staging, homesName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, home := range homes {
		if s.Agents.Get(home.Name()) != nil {
			continue
		}
		if err := s.Boxes.Box(home.Name()).Remove(ctx, true); err != nil {
			return fault.Unavailable.New("clearing up after an unfinished restore: %w", err)
		}
	}
	return os.RemoveAll(staging)
}

func (s *service) discardOrLog(ctx context.Context) {
	if err := cmp.Or(os.RemoveAll(filepath.Join(s.Dir, snapshotName)), s.discard(ctx)); err != nil {
		slog.Warn("part of a backup was left behind, until the next start", "error", err)
	}
}

// tidy clears up after a backup or a restore that the last run of the plane died in.
func (s *service) tidy(ctx context.Context) {
	if s.busy.TryLock() {
		defer s.busy.Unlock()
		s.discardOrLog(ctx)
	}
}

// Finish moves a staged restore into place, and reports whether there was one. Call it with the
// store locked and unused; if there was, open the store again. After a crash it goes on where it was.
func Finish(dir string) (bool, error) {
	staged := filepath.Join(dir, stagedName)
	files, err := os.ReadDir(staged)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	for _, file := range files {
		if name := file.Name(); err == nil && name != store.FileName && name != homesName {
			err = replace(filepath.Join(staged, name), filepath.Join(dir, name), file.IsDir())
		}
	}
	// The store goes last, since the lock stays with the old one.
	if from := filepath.Join(staged, store.FileName); err == nil && slices.ContainsFunc(files, func(f fs.DirEntry) bool { return f.Name() == store.FileName }) {
		err = replace(from, filepath.Join(dir, store.FileName), false)
	}
	if err != nil {
		return true, fmt.Errorf("putting the restored backup in place: %w", err)
	}
	return true, cmp.Or(os.RemoveAll(staged), store.SyncDir(dir))
}

func replace(from, to string, isFolder bool) error {
	if isFolder {
		if err := os.RemoveAll(to); err != nil {
			return err
		}
	}
	return cmp.Or(os.Rename(from, to), store.SyncDir(filepath.Dir(to)))
}
