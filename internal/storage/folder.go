package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/bits"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/core/track"
)

// A Folder is the [Store] in a folder of a local disk or a network mount. It publishes by renaming a hidden file.
type Folder struct {
	Leases
	// Disk makes the changes. Tests set its hook.
	Disk commit.FS

	root   string // absolute, without symbolic links
	given  string // absolute
	cached bool   // the mount has a server, so this machine caches what it knows of names
	probed atomic.Bool
}

// OpenFolder returns the store in dir, which need not exist.
func OpenFolder(dir string) (*Folder, error) {
	given, err := commit.Absolute(dir)
	if err != nil {
		return nil, err
	}
	f := &Folder{root: commit.Resolve(given), given: given}
	f.cached = commit.HasServer(f.root)
	f.Store, f.Stamps = f, f.stamps
	if !f.cached {
		f.Pin = func(name string) (io.Closer, error) { return commit.Hold(f.Path(name)) }
	}
	return f, nil
}

// Path returns the absolute path of a name.
func (f *Folder) Path(name string) string { return filepath.Join(f.root, filepath.FromSlash(name)) }

// Files implements [Store].
func (f *Folder) Files(ctx context.Context) (FS, string) { return FS{ctx: ctx}, f.root }

// CloseIdle implements [Store].
func (f *Folder) CloseIdle() {}

// Revalidate makes an NFS client forget the failed lookups in a folder. It caches them for up to a minute, and only
// opening the folder asks the server again.
func Revalidate(dir string) {
	const flags = os.O_RDONLY | syscall.O_NONBLOCK
	folder, err := os.OpenFile(dir, flags, 0)
	if parent := filepath.Dir(dir); err != nil && parent != dir {
		Revalidate(parent)
		folder, err = os.OpenFile(dir, flags, 0)
	}
	if err == nil {
		_ = folder.Close() // it was only read
	}
}

// open opens a file or folder as the server has it now.
func (f *Folder) open(ctx context.Context, name string) (*os.File, error) {
	if ctx.Err() != nil {
		return nil, track.Cancelled(ctx)
	}
	// O_NONBLOCK, because opening a named pipe would wait for a writer.
	file, err := os.OpenFile(f.Path(name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if f.cached && isGone(err) {
		Revalidate(filepath.Dir(f.Path(name)))
		file, err = os.OpenFile(f.Path(name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	}
	return file, err
}

// isGone also matches what NFS says of a file that another machine has deleted.
func isGone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESTALE) }

// Get implements [Store].
func (f *Folder) Get(ctx context.Context, name string) (data []byte, err error) {
	for range 3 { // on NFS, a file that is replaced while it is open goes stale
		var file *os.File
		if file, err = f.open(ctx, name); err == nil {
			data, err = io.ReadAll(io.LimitReader(file, MaxSmallBytes+1))
			_ = file.Close() // it was only read
		}
		if !errors.Is(err, syscall.ESTALE) {
			break
		}
	}
	if len(data) > MaxSmallBytes {
		return nil, fmt.Errorf("%s has more than %d bytes: %w", f.Path(name), MaxSmallBytes, fs.ErrInvalid)
	}
	return data, err
}

// Has implements [Store].
func (f *Folder) Has(ctx context.Context, name string) (bool, error) {
	file, err := f.open(ctx, name) // as a plain stat could be answered from the cache
	if isGone(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, file.Close()
}

// List implements [Store].
func (f *Folder) List(ctx context.Context, dir string) ([]Item, error) {
	folder, err := f.open(ctx, dir)
	var entries []fs.DirEntry
	if err == nil {
		entries, err = folder.ReadDir(-1)
		_ = folder.Close() // it was only read
	}
	if isGone(err) {
		return nil, danglingLink(f.given + string(filepath.Separator) + dir)
	} else if err != nil {
		return nil, err
	}
	items := make([]Item, len(entries))
	for i, e := range entries {
		items[i] = Item{Name: e.Name(), DraftOf: commit.DraftOf(e.Name())}
		if e.IsDir() {
			items[i].Kind = KindFolder
		} else if e.Type()&fs.ModeSymlink != 0 {
			items[i].Kind = KindLink
		}
	}
	slices.SortFunc(items, func(a, b Item) int { return strings.Compare(a.Name, b.Name) })
	return items, nil
}

// ErrDanglingLink matches the error of a folder that is behind a symbolic link to nothing. Such a folder is not empty,
// but out of reach, as on a volume that is not mounted.
var ErrDanglingLink = errors.New("its target does not exist. Is the volume mounted?")

func danglingLink(name string) error {
	for name = filepath.Clean(name); name != filepath.Dir(name); name = filepath.Dir(name) {
		if _, err := os.Stat(name); err == nil {
			break
		}
		if target, err := os.Readlink(name); err == nil {
			return fmt.Errorf("%s is a symbolic link to %s, and %w", name, target, ErrDanglingLink)
		}
	}
	return nil
}

func (f *Folder) stamps(ctx context.Context, dir, prefix string) (stamps []Stamp, _ error) {
	items, err := f.List(ctx, dir)
	for _, item := range items {
		if !strings.HasPrefix(item.Name, prefix) || !IsLease(item.Name) {
			continue
		}
		name := path.Join(dir, item.Name)
		file, err := f.open(ctx, name) // as a plain stat could be answered from the cache
		var info fs.FileInfo
		if err == nil {
			info, err = file.Stat()
			_ = file.Close() // it was only read
		}
		if isGone(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		s := Stamp{Base: item.Name, Modified: info.ModTime()}
		if f.Pin != nil {
			s.Pinned = func() (bool, bool) { return commit.Held(f.Path(name)) }
		}
		stamps = append(stamps, s)
	}
	return stamps, err
}

// inFolder makes the folder of a name, and runs create. It tries again if another process has just deleted that folder
// for being empty.
func (f *Folder) inFolder(ctx context.Context, name string, create func(path string) error) (err error) {
	dir := filepath.Dir(f.Path(name))
	for range 5 {
		if ctx.Err() != nil {
			return track.Cancelled(ctx)
		}
		if f.cached {
			Revalidate(dir)
		}
		if err = f.Disk.MakeDir(dir); err == nil && !f.probed.Load() {
			err = commit.Probe(dir)
			f.probed.Store(err == nil)
		}
		if err == nil {
			err = create(f.Path(name))
		}
		if !isGone(err) {
			break
		}
	}
	return err
}

// mostPrivate returns the path of the file that gives others the fewest rights, or "".
func (f *Folder) mostPrivate(names []string) (private string) {
	fewest := bits.UintSize
	for _, name := range names {
		info, err := os.Stat(f.Path(name))
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		if rights := bits.OnesCount32(uint32(info.Mode().Perm() & 0o077)); rights < fewest {
			private, fewest = f.Path(name), rights
		}
	}
	return private
}

// Create implements [Store].
func (f *Folder) Create(ctx context.Context, name string, size int64, opts WriteOptions) (Draft, error) {
	var d *commit.Draft
	err := f.inFolder(ctx, name, func(path string) (err error) {
		if opts.Tidy {
			commit.RemoveAllDead(filepath.Dir(path))
		}
		d, err = f.Disk.BeginLike(path, f.mostPrivate(opts.Supersedes))
		return err
	})
	if err != nil {
		return nil, err
	}
	// Another machine sees the bytes only once they have been synced.
	d.IfAbsent, d.Volatile = opts.IfAbsent, opts.Volatile && !f.cached
	hostio.Preallocate(d.File, size)
	return fileDraft{d}, nil
}

type fileDraft struct{ draft *commit.Draft }

func (d fileDraft) WriteAt(p []byte, off int64) (int, error) { return d.draft.File.WriteAt(p, off) }
func (d fileDraft) File() *os.File                           { return d.draft.File }
func (d fileDraft) Publish() error                           { return d.draft.Commit() }
func (d fileDraft) Abort() error                             { return d.draft.Abort() }

// Put implements [Store].
func (f *Folder) Put(ctx context.Context, name string, data []byte, opts WriteOptions) error {
	if len(data) == 0 && opts.Volatile && !opts.IfAbsent {
		return f.inFolder(ctx, name, f.Disk.Touch)
	}
	d, err := f.Create(ctx, name, int64(len(data)), opts)
	if err != nil {
		return err
	}
	if _, err := d.WriteAt(data, 0); err != nil {
		return errors.Join(err, d.Abort())
	}
	return d.Publish()
}

// Delete implements [Store].
func (f *Folder) Delete(ctx context.Context, names ...string) error {
	for _, name := range names {
		if ctx.Err() != nil {
			return track.Cancelled(ctx)
		}
		if err := f.Disk.Remove(f.Path(name)); err != nil && !isGone(err) {
			return err
		}
	}
	return nil
}

// DeleteFolder implements [Store].
func (f *Folder) DeleteFolder(ctx context.Context, dir string) error {
	if err := f.Delete(ctx, dir); !errors.Is(err, fs.ErrExist) { // which is what one gives that is not empty
		return err
	}
	return nil
}

// Sync implements [Store].
func (f *Folder) Sync(_ context.Context, dir string) error {
	if err := f.Disk.SyncDir(f.Path(dir)); !isGone(err) {
		return err
	}
	return nil
}
