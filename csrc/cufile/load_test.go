//go:build linux && cgo && !nogds && !nocuda

package cufile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/realcufile"
)

func TestChosenPathIsNeverReplaced(t *testing.T) {
	realcufile.Run(t, newest, func(t *testing.T) {
		good, junk := os.Getenv(pathEnv), filepath.Join(t.TempDir(), soname)
		search := func() []string { return []string{good} }
		t.Setenv(pathEnv, junk)
		_, err := Load(search)
		wantError(t, err, fs.ErrNotExist, pathEnv, junk)
		must(t, os.WriteFile(junk, make([]byte, 4096), 0o600))
		_, err = Load(search)
		wantError(t, err, ErrNotLoadable, "ELF")
		must(t, SetPath("libc.so.6"))
		_, err = Load(search)
		wantError(t, err, ErrNotLoadable, "cuFileDriverOpen")
		must(t, SetPath(good))
		if l := load(t); l.Path() != good || SetPath(junk) == nil {
			t.Errorf("loaded %s, or the path could be changed afterwards", l.Path())
		}
	})
}

func TestSearchOrder(t *testing.T) {
	realcufile.Run(t, newest, func(t *testing.T) {
		good, junk := os.Getenv(pathEnv), filepath.Join(t.TempDir(), soname)
		t.Setenv(pathEnv, "")
		l, err := Load(func() []string { return []string{junk} })
		if err == nil {
			testkit.Lacks(t, "bare-loader", "the loader finds %s by itself", l.Path())
		}
		wantError(t, err, errors.ErrUnsupported, pathEnv)
		must(t, os.WriteFile(junk, make([]byte, 4096), 0o600))
		_, err = find(junk, nil)
		wantError(t, err, ErrNotLoadable, junk)
		found, err := find(junk, func() []string { return []string{junk + ".absent", good} })
		if err != nil || found.Path() != good {
			t.Fatalf("find = %v, %v", found, err)
		}
	})
}

func TestBuiltPathComesBeforeSearch(t *testing.T) {
	realcufile.Run(t, newest, func(t *testing.T) {
		built := os.Getenv(pathEnv)
		t.Setenv(pathEnv, "")
		l, err := find(built, func() []string { t.Error("searched"); return nil })
		if err != nil || l.Path() != built {
			t.Fatalf("find = %v, %v", l, err)
		}
	})
}

func TestCountsAreDecoded(t *testing.T) {
	for _, c := range []struct {
		count int64
		errno syscall.Errno
		want  error
	}{
		{7, syscall.EIO, nil},
		{-1, syscall.ENOSPC, syscall.ENOSPC},
		{-1, 0, CodeIOError},
		{-22, 0, syscall.EINVAL},
		{-5030, syscall.ENOENT, CodeInternalError},
		{-5008, 0, errors.ErrUnsupported},
		{-5999, 0, Code(5999)},
	} {
		if n, err := outcome("cuFileRead", c.count, c.errno); n != max(c.count, 0) || !errors.Is(err, c.want) {
			t.Errorf("outcome(%d, %d) = %d, %v; want %v", c.count, c.errno, n, err, c.want)
		}
	}
}
