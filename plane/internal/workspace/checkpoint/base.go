package checkpoint

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/squadplane/squad/plane/internal/base/fault"
	"github.com/squadplane/squad/plane/internal/base/store"
	"github.com/squadplane/squad/sandbox/files/tree"
)

// SetBase calls fill to put files in a workspace, and makes the result the base that pulls are measured
// from, ignored files included. also runs in the same commit.
func (k *Keeper) SetBase(ctx context.Context, name string, fill func(context.Context) error, also func(*store.Tx) error) error {
	return k.between(ctx, name, func(ctx context.Context, s *snapshots) (err error) {
		if err := fill(ctx); err != nil {
			return err
		}
		if s.rec.Base, err = s.scan(ctx, tree.Query{All: true}); err != nil {
			return err
		}
		ruled, err := s.scan(ctx, tree.Query{})
		if err != nil {
			return err
		}
		_, hidden, err := s.pack.compare(s.rec.Base, ruled)
		if err != nil {
			return err
		}
		s.rec.Tracked = hidden[:min(len(hidden), maxTracked)]
		return s.save(also)
	})
}

// Offer is a state of a workspace, and how it differs from the base.
type Offer struct {
	Version string
	// Changes are of files and symlinks outside any .git; a folder counts as absent. Deletions come
	// first, since they may make room for the rest.
	Changes []Change
}

// SinceBase compares the workspace as it stands with the base.
func (k *Keeper) SinceBase(ctx context.Context, name string) (*Offer, error) {
	offer := &Offer{}
	err := k.between(ctx, name, func(ctx context.Context, s *snapshots) error {
		now, changes, err := s.scanSince(ctx, s.rec.Base)
		if errors.Is(err, errDamaged) {
			return fault.Precondition.New("%s's folder cannot be compared with how it came: %w; fetch its files with squad cp", name, err)
		}
		if err != nil {
			return err
		}
		var others []Change
		for _, c := range changes {
			c.From, c.To = leaf(c.From), leaf(c.To)
			switch git, _ := tree.InGit(c.Path); {
			case git != "" || same(c.From, c.To):
			case c.To.Kind == tree.Absent:
				offer.Changes = append(offer.Changes, c)
			default:
				others = append(others, c)
			}
		}
		offer.Version, offer.Changes, s.rec.Offered = now, append(offer.Changes, others...), now
		return s.save(nil)
	})
	if err != nil {
		return nil, err
	}
	return offer, nil
}

// leaf makes a folder absent, unless its contents are not known, which the client must be told.
func leaf(e tree.Entry) tree.Entry {
	if e.Kind == tree.Folder && e.Skip == tree.Kept {
		return tree.Entry{}
	}
	return e
}

// Content returns the bytes of a kept file, or the target of a symlink, from the latest Offer.
func (k *Keeper) Content(ctx context.Context, name string, e tree.Entry) (data []byte, _ error) {
	err := k.use(ctx, name, func(s *snapshots) (err error) {
		data, err = s.content(e, e.Size)
		return err
	})
	return data, err
}

// AdvanceBase makes the base agree, at these paths, with the latest Offer.
func (k *Keeper) AdvanceBase(ctx context.Context, name, version string, paths []string) error {
	marked := map[string]bool{}
	for _, p := range paths {
		if !tree.ValidPath(p) {
			return fault.Invalid.New("%.200q is not a path in the workspace", p)
		}
		// With a slash at its end, a path only leads to a marked one.
		for ; p != "" && !marked[p]; p = p[:strings.LastIndexByte(p[:len(p)-1], '/')+1] {
			marked[p] = true
		}
	}
	return k.use(ctx, name, func(s *snapshots) error {
		if version == "" || version != s.rec.Offered {
			return fault.Aborted.New("another pull from %s has begun since this one; pull again", name)
		}
		base, err := s.pack.graft("", s.rec.Base, version, marked)
		if err != nil {
			return err
		}
		s.rec.Base = base
		return s.save(nil)
	})
}

// graft returns the folder base with the marked paths as they are in now. prefix is its path.
func (p *pack) graft(prefix, base, now string, marked map[string]bool) (string, error) {
	out := &folder{}
	err := p.pairs(base, now, func(name string, e, to tree.Entry) (err error) {
		switch at := prefix + name; {
		case marked[at] && leaf(to).Kind != tree.Absent:
			e = to
		case marked[at+"/"]:
			below := inside(e)
			e = tree.Entry{Name: name, Kind: tree.Folder, Mode: 0o755}
			e.Content, err = p.graft(at+"/", below, inside(to), marked)
		case marked[at] && leaf(e).Kind != tree.Absent:
			return nil
		}
		out.entries = append(out.entries, e)
		return err
	})
	if err != nil {
		return "", err
	}
	out.entries = slices.DeleteFunc(out.entries, func(e tree.Entry) bool { return e.Kind == tree.Absent })
	err = p.putFolder(out)
	return out.id, err
}
