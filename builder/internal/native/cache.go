package native

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gofrs/flock"

	"github.com/penstock-go/penstock/probe"
)

const (
	cacheVariable   = "PENSTOCK_CACHE_DIR"
	limitVariable   = "PENSTOCK_CACHE_LIMIT_MIB"
	defaultLimitMiB = "2048"
	lockInterval    = 25 * time.Millisecond
)

// A Cache is a folder of entries.
type Cache struct {
	Dir        string
	LimitBytes int64
}

// FindCache reads the host's settings. The folder need not exist.
func FindCache(host probe.Host) (Cache, error) {
	dir := host.Getenv(cacheVariable)
	switch xdg, home := host.Getenv("XDG_CACHE_HOME"), host.Getenv("HOME"); {
	case dir != "":
	case filepath.IsAbs(xdg):
		dir = filepath.Join(xdg, "penstock", "ops")
	case home != "":
		dir = filepath.Join(home, ".cache", "penstock", "ops")
	default:
		return Cache{}, errors.New("there is no place for the cache: set HOME, XDG_CACHE_HOME or " + cacheVariable)
	}
	limit := cmp.Or(host.Getenv(limitVariable), defaultLimitMiB)
	mebibytes, err := strconv.ParseUint(limit, 10, 40)
	if err != nil {
		return Cache{}, fmt.Errorf("%s=%s is no whole number of mebibytes", limitVariable, limit)
	}
	dir, err = filepath.Abs(dir)
	return Cache{dir, int64(mebibytes) << 20}, err
}

// lock is shared by the builds, and held alone by whoever removes entries.
func (c Cache) lock() *flock.Flock { return flock.New(filepath.Join(c.Dir, ".lock")) }

// obtain returns the output of an entry, and keeps the cache to its limit if it had to be produced.
func (c Cache) obtain(ctx context.Context, name string, form Form, produce producer) (string, error) {
	dir, err := c.open()
	if err != nil {
		return "", err
	}
	lock := c.lock()
	// A cache that cannot be locked is read-only, as in an image, and then nothing can remove from it.
	if _, err := lock.TryRLockContext(ctx, lockInterval); err != nil && ctx.Err() != nil {
		return "", fmt.Errorf("wait for %s: %w", c.Dir, err)
	}
	grew := false
	path, err := entry{filepath.Join(dir, name), form}.obtain(ctx, func(stage string) (string, []string, error) {
		grew = true
		return produce(stage)
	})
	_ = lock.Unlock()
	if grew {
		c.trim()
	}
	return path, err
}

// open makes the folder, and returns it with links resolved. What is in it will be run, so it has to be ours alone.
func (c Cache) open() (dir string, err error) {
	if err = os.MkdirAll(c.Dir, 0o700); err == nil {
		dir, err = filepath.EvalSymlinks(c.Dir)
	}
	if err != nil {
		return "", fmt.Errorf("make the cache: %w. Set %s to a folder of your own", err, cacheVariable)
	}
	err = checkPrivate(dir)
	// Whoever can write to a folder above it can put another cache in its place.
	for above := dir; err == nil && above != filepath.Dir(above); {
		above = filepath.Dir(above)
		err = check(above, flawAbove)
	}
	return dir, err
}

func checkPrivate(path string) error { return check(path, flawWithin) }

func check(path string, flaw func(fs.FileInfo) string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	if why := flaw(info); why != "" {
		return fmt.Errorf("the cache is not private: %s %s: %w. Correct that, or set %s to a folder of your own",
			path, why, fs.ErrPermission, cacheVariable)
	}
	return nil
}
