package ranks

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/record"
)

// A Place is the folder that gets the checkpoints, and a hidden one on the same mount for all else. Both are absolute
// and clean.
type Place struct{ Dir, Work string }

// NewSuffix marks a complete checkpoint that is about to replace the one without it. It has precedence. No file system
// that ranks share can exchange two folders in one step, and so there is a complete one at every moment.
const NewSuffix = ".new"

const (
	draftPrefix = "draft-"
	trashPrefix = "trash-"
)

// CheckReplaceable fails if a checkpoint of that name would displace something else.
func (p Place) CheckReplaceable(name string) error {
	path := filepath.Join(p.Dir, name)
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if listing, err := os.ReadDir(path); !info.IsDir() || err != nil || len(listing) > 0 && !HasRecord(listing) {
		return fmt.Errorf("%s is there already, and is no checkpoint of Penstock's. Move it away: %w", path, fs.ErrExist)
	}
	return nil
}

// HasRecord reports whether a folder is, or once was, a checkpoint of ours.
func HasRecord(listing []fs.DirEntry) bool {
	return slices.ContainsFunc(listing, func(e fs.DirEntry) bool { return record.IsRecord(e.Name()) })
}

// Settle gives a checkpoint with NewSuffix, if there is one, its name. Only one process may do so at a time.
func (p Place) Settle(ctx context.Context, name string) error {
	disk, path := commit.FSOf(ctx), filepath.Join(p.Dir, name)
	if listing, _ := os.ReadDir(path + NewSuffix); !HasRecord(listing) {
		return nil
	}
	if err := p.CheckReplaceable(name); err != nil {
		return err
	}
	// The new one must be on the disk before the old one goes.
	if err := disk.SyncDir(p.Dir); err != nil {
		return err
	}
	if err := p.Discard(ctx, name); err != nil {
		return err
	}
	if err := disk.Rename(path+NewSuffix, path); err != nil {
		return err
	}
	return disk.SyncDir(p.Dir)
}

// Discard takes a checkpoint, if it is there, out of sight in one step. Tidy then deletes it.
func (p Place) Discard(ctx context.Context, name string) error {
	disk := commit.FSOf(ctx)
	if err := disk.MakeDir(p.Work); err != nil {
		return err
	}
	err := disk.Rename(filepath.Join(p.Dir, name), filepath.Join(p.Work, trashPrefix+newID()))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return disk.SyncDir(p.Dir)
}

// Tidy deletes what was discarded, and the unfinished saves of dead jobs. It knows that the job own is alive.
func (p Place) Tidy(ctx context.Context, own string) error {
	listing, err := os.ReadDir(p.Work)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	disk := commit.FSOf(ctx)
	// Drafts sort before rosters, which go only after they have been asked.
	for _, entry := range listing {
		path := filepath.Join(p.Work, entry.Name())
		kind, rest, _ := strings.Cut(entry.Name(), "-")
		id := rest[:min(len(rest), idDigits)]
		switch {
		case commit.IsDraft(entry.Name()):
			commit.RemoveDead(path)
		case kind+"-" == trashPrefix, kind+"-" == draftPrefix && id != own && p.isDead(id, path):
			err = errors.Join(err, disk.RemoveDir(path))
		case kind+"-" == rosterPrefix && id != own && isAbandoned(path) && p.isDead(id, path):
			err = errors.Join(err, disk.Remove(path))
		}
	}
	return err
}

// isDead goes by the job's roster. Where a lock on that proves nothing, it goes by the age of what the job wrote.
func (p Place) isDead(id, written string) bool {
	held, sure := commit.Held(p.rosterOf(id))
	return !held && (sure || isAbandoned(written))
}

// isAbandoned looks at a file, or at a folder and what it holds.
func isAbandoned(path string) bool {
	isRecent := func(info fs.FileInfo, err error) bool { return err != nil || !commit.Abandoned(info) }
	listing, _ := os.ReadDir(path) // a file has none
	return !isRecent(os.Lstat(path)) && !slices.ContainsFunc(listing, func(e fs.DirEntry) bool { return isRecent(e.Info()) })
}
