package commit

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/penstock-go/penstock/internal/core/mount"
)

// Probe fails if no draft could be written and committed in dir, before one has been filled in vain. Only a FUSE mount
// is tried: object stores are mounted that way.
func Probe(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return nil //nolint:nilerr // a folder need not be readable, and Begin reports the rest
	}
	kind := mount.Of(int(folder.Fd()))
	if err := folder.Close(); err != nil || kind != mount.FUSE {
		return err
	}
	if err := tryRename(dir); err != nil {
		return err
	}
	return tryWrites(dir)
}

const probePattern = ".probe*" + tempMark

func tryRename(dir string) error {
	f, err := os.CreateTemp(dir, probePattern)
	if err != nil {
		return err
	}
	name := f.Name()
	if err = f.Close(); err == nil {
		err = os.Rename(name, name+"0")
	}
	if err == nil {
		name += "0"
	}
	_ = os.Remove(name) // or else it goes as a dead draft
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EXDEV) {
		return fmt.Errorf("the file system has no rename (%w), without which a kill could leave half a file. Save to another, and copy: %w",
			errors.Unwrap(err), errors.ErrUnsupported)
	}
	return err
}

func tryWrites(dir string) error {
	f, err := os.CreateTemp(dir, probePattern)
	if err != nil {
		return err
	}
	_, ahead := f.WriteAt([]byte{0}, 1)
	_, back := f.WriteAt([]byte{0}, 0)
	err = cmp.Or(ahead, back, f.Sync(), f.Close())
	_ = os.Remove(f.Name())
	if err == nil || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return nil // a full disk must not stop the caller from making room
	}
	return fmt.Errorf("the file system takes writes only in order (%w). Save to the bucket's s3:// address, or turn on the mount's write cache: %w",
		errors.Unwrap(err), errors.ErrUnsupported)
}
