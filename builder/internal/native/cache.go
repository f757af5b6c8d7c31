package native

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/penstock-go/penstock/probe"
)

const cacheVariable = "PENSTOCK_CACHE_DIR"

// openCache returns the cache's folder, with links resolved. What is in it will be run, so it has to be ours alone.
func openCache(host probe.Host) (string, error) {
	dir := host.Getenv(cacheVariable)
	switch xdg, home := host.Getenv("XDG_CACHE_HOME"), host.Getenv("HOME"); {
	case dir != "":
	case filepath.IsAbs(xdg):
		dir = filepath.Join(xdg, "penstock", "ops")
	case home != "":
		dir = filepath.Join(home, ".cache", "penstock", "ops")
	default:
		return "", errors.New("there is no place for the cache: set HOME, XDG_CACHE_HOME or " + cacheVariable)
	}
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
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
