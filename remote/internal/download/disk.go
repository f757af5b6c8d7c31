package download

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/gofrs/flock"
)

// CheckRoom fails if the file system that has dir, or will have it, is known to lack need bytes.
func CheckRoom(dir string, need int64) error {
	free, known := freeBytes(dir)
	for at := dir; !known && at != filepath.Dir(at); free, known = freeBytes(at) {
		if _, err := os.Stat(at); err == nil {
			break
		}
		at = filepath.Dir(at)
	}
	if known && need > free {
		return fmt.Errorf("the files need %s more, and the disk of %s has %s free: %w", humanize.IBytes(uint64(need)), dir, humanize.IBytes(uint64(free)), syscall.ENOSPC)
	}
	return nil
}

// TryLock takes a lock that only saves traffic: two writers without it do no harm. So where the lock cannot be had at all, as
// on a file system without flock, it succeeds.
func TryLock(name string) (unlock func(), ours bool) {
	_ = os.MkdirAll(filepath.Dir(name), 0o777) // the lock fails too
	_, absent := os.Lstat(name)
	lock := flock.New(name, flock.SetPermissions(0o666))
	ours, err := lock.TryLock()
	if err != nil && errors.Is(absent, fs.ErrNotExist) {
		_ = os.Remove(name) // without flock, huggingface_hub takes the file itself for the lock
	}
	return func() { _ = lock.Close() }, ours || err != nil
}

// Lock is TryLock that waits, and calls onWait if that takes more than a moment.
func Lock(ctx context.Context, name string, onWait func()) (unlock func(), err error) {
	const every, noticed = 50 * time.Millisecond, 2 * time.Second
	for waited := time.Duration(0); ; waited += every {
		if unlock, ours := TryLock(name); ours {
			return unlock, nil
		}
		if waited == noticed {
			onWait()
		}
		select {
		case <-time.After(every):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
