package commit

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/penstock-go/penstock/internal/core/mount"
)

var errLocked = errors.New("locked by another")

// SyncDir makes the changes to a folder's names durable.
func (c FS) SyncDir(dir string) error {
	if err := c.step("sync", dir); err != nil || runtime.GOOS == "windows" {
		return err
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	// Some network file systems have no sync for folders, as each change to one is durable already.
	if err = f.Sync(); errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		err = nil
	}
	return errors.Join(err, f.Close())
}

// MakeDir is os.MkdirAll, durably, for an absolute name.
func (c FS) MakeDir(dir string) error {
	info, err := os.Stat(dir)
	switch {
	case err == nil && !info.IsDir():
		return &fs.PathError{Op: "mkdir", Path: dir, Err: syscall.ENOTDIR}
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	parent := dirOf(trimSeparators(dir))
	if parent == "" {
		return err
	}
	if err := c.MakeDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return c.SyncDir(parent)
}

// Resolve returns an absolute name without symbolic links, as it will be once the folders that it lacks are made.
func Resolve(name string) string {
	linksLeft := 40 // as the kernel has
	var resolve func(name string) string
	resolve = func(name string) string {
		dir, base := filepath.Split(trimSeparators(name))
		if dir == "" {
			return name
		}
		dir = resolve(dir)
		link, err := os.Readlink(filepath.Join(dir, base))
		if err != nil || linksLeft == 0 {
			return filepath.Join(dir, base)
		}
		linksLeft--
		if !filepath.IsAbs(link) {
			link = dir + string(filepath.Separator) + link
		}
		return resolve(link)
	}
	return filepath.Clean(resolve(name))
}

func trimSeparators(name string) string {
	return strings.TrimRightFunc(name, func(r rune) bool { return r == '/' || r == os.PathSeparator })
}

// HasServer reports whether an absolute name, which need not exist, is on a network or FUSE mount.
func HasServer(name string) bool {
	for {
		if f, err := os.Open(name); err == nil {
			defer func() { _ = f.Close() }() // it was only read
			return mount.Of(int(f.Fd())) != mount.Local
		}
		if name == filepath.Dir(name) {
			return false
		}
		name = filepath.Dir(name)
	}
}
