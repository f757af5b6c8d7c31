package hostio

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/core/pagecache"
	"github.com/penstock-go/penstock/internal/core/track"
)

const accessMask = os.O_RDONLY | os.O_WRONLY | os.O_RDWR

var errAppend = fmt.Errorf("O_APPEND would ignore the offsets of parallel writes: %w", fs.ErrInvalid)

// Open is os.OpenFile for a File, which the caller then registers in l.
func (s *System) Open(l *track.Ledger, name string, flag int, perm fs.FileMode, mode CacheMode) (*File, error) {
	f, err := (*File)(nil), track.ErrHandleClosed
	if !l.Closed() {
		f, err = s.open(name, flag, perm, mode)
	}
	if err != nil {
		return nil, l.PathError("open", name, err)
	}
	return f, nil
}

func (s *System) open(name string, flag int, perm fs.FileMode, mode CacheMode) (*File, error) {
	if flag&os.O_APPEND != 0 {
		return nil, errAppend
	}
	if flag&oDirect != 0 {
		mode = CacheDirect
	}
	// O_TRUNC waits until nothing else can fail, so that a refused open leaves the old content.
	file, err := openBuffered(name, flag&^(oDirect|os.O_TRUNC), perm)
	if err != nil {
		return nil, cause(err)
	}
	f, err := s.newFile(name, file, flag, mode, nil)
	if err == nil {
		f.truncate = flag&os.O_TRUNC != 0 && !f.isDevice
		if flag&os.O_CREATE != 0 && !f.isDevice {
			path, _ := commit.Absolute(name) // without a working directory, Sync goes without the folder
			f.folder, _ = filepath.Split(path)
		}
	}
	return f, err
}

// Register enters the file in l, which closes it in the end, after calling release. If ready fails, the
// file is closed now. Either function may be nil.
func (f *File) Register(l *track.Ledger, ready, release func() error) error {
	err := l.Register(&f.File, func() (err error) {
		if release != nil {
			err = release()
		}
		return errors.Join(err, f.closeDescriptors())
	})
	if err != nil {
		return err
	}
	err = f.Do("open", func() (err error) {
		if ready != nil {
			err = ready()
		}
		if err == nil && f.truncate {
			err = cause(empty(f.buffered.File))
		}
		return err
	})
	if err != nil {
		return errors.Join(err, f.Close())
	}
	return nil
}

// empty carries out O_TRUNC. Mounts of object stores have no ftruncate, and take the flag only at an open.
func empty(f *os.File) error {
	if err := f.Truncate(0); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	again, err := reopen(f, os.O_WRONLY|os.O_TRUNC)
	if err != nil {
		return err
	}
	return again.Close()
}

// Adopt returns a File for what theirs has open, and changes nothing about theirs.
func (s *System) Adopt(l *track.Ledger, theirs *os.File, mode CacheMode) (*File, error) {
	if theirs == nil {
		return nil, l.PathError("adopt", "<nil>", fs.ErrInvalid)
	}
	return s.AdoptAs(l, theirs, theirs.Name(), mode)
}

// AdoptAs is Adopt with the name that errors are to give.
func (s *System) AdoptAs(l *track.Ledger, theirs *os.File, name string, mode CacheMode) (f *File, err error) {
	file, flag, shared, err := duplicate(theirs)
	if err == nil {
		f, err = s.newFile(name, file, flag, mode, shared)
	}
	if err != nil {
		return nil, l.PathError("adopt", name, cause(err))
	}
	return f, nil
}

// newFile takes over file. If shared is set, it says why file is still the caller's open file.
func (s *System) newFile(name string, file *os.File, flag int, mode CacheMode, shared error) (*File, error) {
	f := &File{system: s, mode: mode, buffered: describe(file)}
	f.Name = name
	f.Readable, f.Writable = flag&accessMask != os.O_WRONLY, flag&accessMask != os.O_RDONLY
	info, err := file.Stat()
	if err == nil {
		err = checkType(info.Mode())
	}
	if err != nil {
		return nil, errors.Join(cause(err), file.Close())
	}
	f.isDevice = !info.Mode().IsRegular()
	f.Cache = pagecache.New(f.buffered.FD)
	if f.storage = storageOf(f.buffered.FD); f.InOrder() {
		f.reader = make(chan struct{}, 1)
	}
	// FUSE drops a file's pages when it is next opened, unless its server asks otherwise.
	f.worthCaching = sync.OnceValue(func() bool { return f.storage == network || f.storage == local && !s.IsFastArray(f.Disk()) })
	f.align, err = s.AskAlignment(f.buffered.FD)
	f.Align = min(f.align.Write, hostmem.MaxAlign)
	if f.Writable {
		f.turnstile = joinTurnstile(identify(info))
	}
	if mode == CacheBuffered {
		return f, nil
	}
	if err == nil {
		err = shared
	}
	if err == nil {
		var direct *os.File
		if direct, err = s.OpenDirect(file, flag); err == nil {
			f.direct = describe(direct)
			setReadAhead(f.buffered.FD, false)
			return f, nil
		}
	}
	if mode == CacheDirect {
		return nil, errors.Join(fmt.Errorf("direct I/O is unavailable (CacheAuto would go through the page cache): %w", cause(err)), f.closeDescriptors())
	}
	f.giveUpDirect(err)
	return f, nil
}

func checkType(mode fs.FileMode) error {
	switch {
	case mode.IsRegular() || mode.Type() == fs.ModeDevice:
		return nil
	case mode.IsDir():
		return syscall.EISDIR
	default:
		return fmt.Errorf("not a regular file or a block device (%s): %w", mode, syscall.ESPIPE)
	}
}

// cause strips the path from an error of package os, as ours name the file themselves.
func cause(err error) error {
	if pe, ok := err.(*fs.PathError); ok { //nolint:errorlint // only the outermost layer
		return pe.Err
	}
	return err
}

// OpenRegular opens a file for plain reads of its start, without read-ahead, which would warm the cache.
// It does not hang on a FIFO. Its errors do not repeat the name.
func OpenRegular(name string) (*os.File, int64, error) {
	file, err := openBuffered(name, os.O_RDONLY, 0)
	if err != nil {
		return nil, 0, cause(err)
	}
	info, err := file.Stat()
	if err == nil {
		err = checkType(info.Mode())
	}
	if err != nil {
		return nil, 0, errors.Join(cause(err), file.Close())
	}
	setReadAhead(describe(file).FD, false)
	return file, info.Size(), nil
}
