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

// ErrInOrder is for a writer that cannot do with what [Probe] found.
var ErrInOrder = fmt.Errorf("the file system takes writes only in order, from the start of a file to its end: %w", errors.ErrUnsupported)

// Probe fails if no draft could be committed in dir, before one has been filled in vain. It reports whether a draft
// has to be written from its start to its end. Only a FUSE mount is tried: object stores are mounted that way.
func Probe(dir string) (inOrder bool, err error) {
	folder, err := os.Open(dir)
	if err != nil {
		return false, nil //nolint:nilerr // a folder need not be readable, and Begin reports the rest
	}
	kind := mount.Of(int(folder.Fd()))
	if err := folder.Close(); err != nil || kind != mount.FUSE {
		return false, err
	}
	if err := tryRename(dir); err != nil {
		return false, err
	}
	return !writesAnywhere(dir), nil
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

// writesAnywhere takes any failure for a no. If it had another cause, the writes in order meet it too.
func writesAnywhere(dir string) bool {
	f, err := os.CreateTemp(dir, probePattern)
	if err != nil {
		return false
	}
	_, ahead := f.WriteAt([]byte{0}, 1)
	_, back := f.WriteAt([]byte{0}, 0)
	err = cmp.Or(ahead, back, f.Sync(), f.Close())
	_ = os.Remove(f.Name())
	return err == nil
}
