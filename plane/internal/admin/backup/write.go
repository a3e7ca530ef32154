package backup

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/plane/internal/core/agent"
	"github.com/squadplane/squad/plane/internal/core/sandboxes"
	"github.com/squadplane/squad/plane/internal/core/secret"
	"github.com/squadplane/squad/proto/show"
	squadv1 "github.com/squadplane/squad/proto/squad/v1"
)

// snapshotName is a copy of the store while it is sent. Sending from inside a transaction would
// let a slow client block every writer.
const snapshotName = "backup.tmp"

// write copies the store first, so that every file that the store refers to is in the backup.
func (s *service) write(ctx context.Context, out io.Writer, req *squadv1.BackupRequest, progress func(string) error) (*squadv1.BackupContents, error) {
	contents := &squadv1.BackupContents{
		Version: show.Version(), StoreFormat: uint32(store.Format), Volumes: !req.GetNoVolumes(), Secrets: req.GetPassphrase() != "",
	}
	w, err := newWriter(out, req.GetPassphrase())
	if err != nil {
		return nil, err
	}
	if err := progress("the store"); err != nil {
		return nil, err
	}
	if err := s.writeStore(w, contents); err != nil {
		return nil, err
	}
	if !contents.GetVolumes() {
		return contents, w.finish()
	}
	for _, folder := range s.Folders {
		if err := errors.Join(progress("the "+folder), s.writeFolder(w, folder)); err != nil {
			return nil, err
		}
	}
	for _, name := range contents.GetAgents() {
		if err := progress(name + "'s files"); err != nil {
			return nil, err
		}
		err := s.Boxes.Box(name).ReadHome(ctx, func(home io.Reader) error { return writeHome(w, name, tar.NewReader(home)) })
		if err != nil {
			return nil, sandboxes.Classify(fmt.Errorf("copying %s's files: %w; --no-volumes leaves them out", name, err))
		}
	}
	return contents, w.finish()
}

func (s *service) writeStore(w *writer, contents *squadv1.BackupContents) error {
	snapshot := filepath.Join(s.Dir, snapshotName)
	if err := os.RemoveAll(snapshot); err != nil {
		return err
	}
	defer os.Remove(snapshot)
	var without []string
	if !contents.GetSecrets() {
		without = append(without, secret.Bucket())
	}
	err := s.DB.View(func(tx *store.Tx) error {
		contents.Taken, contents.Agents = timestamppb.Now(), agent.Stored(tx)
		return tx.CopyTo(snapshot, without...)
	})
	if err != nil {
		return err
	}
	for _, about := range s.Secrets.List() {
		if !contents.GetSecrets() || about.GetSource() != squadv1.SecretSource_SECRET_SOURCE_STORE {
			contents.MissingSecrets = append(contents.MissingSecrets, about.GetName())
		}
	}
	listing, err := protojson.MarshalOptions{UseProtoNames: true, Multiline: true}.Marshal(contents)
	if err == nil {
		err = w.add(&tar.Header{Name: contentsName, Mode: 0o600, Size: int64(len(listing)), ModTime: contents.GetTaken().AsTime()}, bytes.NewReader(listing))
	}
	if err == nil {
		err = writeFile(w, store.FileName, snapshot)
	}
	if err == nil && contents.GetSecrets() {
		err = writeFile(w, secret.KeyFile, filepath.Join(s.Dir, secret.KeyFile))
	}
	return err
}

func (s *service) writeFolder(w *writer, folder string) error {
	files, err := os.ReadDir(filepath.Join(s.Dir, folder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, file := range files {
		err := writeFile(w, path.Join(folder, file.Name()), filepath.Join(s.Dir, folder, file.Name()))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// writeFile adds a file of the state directory, at the length that it has now. If an append that
// was in progress is taken back meanwhile, zeros stand for it, as they might after a power cut.
func writeFile(w *writer, name, from string) error {
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return w.add(&tar.Header{Name: stateFolder + name, Mode: 0o600, Size: info.Size(), ModTime: info.ModTime()}, io.MultiReader(file, zeros{}))
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}
