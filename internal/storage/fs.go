// Package storage finds, lists and reads the files of a model: in a local folder, in an [fs.FS], or behind a URL.
package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/penstock-go/penstock/internal/base/nilctx"
	"github.com/penstock-go/penstock/internal/core/track"
)

// An FS is where a format finds its files: the local file system, which is the zero FS, or an [fs.FS].
type FS struct {
	ctx  context.Context
	base fs.FS // as it was given
	fsys fs.FS // base, with calls that end with ctx if it has such
}

// contextFS is a file system whose calls can be cancelled, as those of package remote can. It also keeps to the version
// of each file that it saw first.
type contextFS interface {
	WithContext(ctx context.Context) fs.FS
}

// In returns fsys, or the local file system for nil, with calls that end with ctx.
func In(ctx context.Context, fsys fs.FS) (FS, error) {
	switch {
	case ctx == nil:
		return FS{}, nilctx.Err
	case fsys == (nilFS{}):
		return FS{}, fmt.Errorf("the file system is nil: %w", fs.ErrInvalid)
	}
	return FS{base: fsys}.With(ctx), nil
}

type nilFS struct{ fs.FS }

// Required is for a caller to whom nil does not mean local: it turns that into a file system that [In] refuses.
func Required(fsys fs.FS) fs.FS {
	if fsys == nil {
		return nilFS{}
	}
	return fsys
}

// With returns the same files, for calls that end with ctx.
func (f FS) With(ctx context.Context) FS {
	f.ctx, f.fsys = ctx, f.base
	if c, ok := f.base.(contextFS); ok {
		f.fsys = c.WithContext(ctx)
	}
	return f
}

// Pinned reports whether a name keeps leading to the same version of a file, whatever is saved meanwhile.
func (f FS) Pinned() bool {
	_, ok := f.base.(contextFS)
	return ok
}

// Err returns why the context has ended, or nil. The zero FS has none.
func (f FS) Err() error {
	if f.ctx == nil || f.ctx.Err() == nil {
		return nil
	}
	return track.Cancelled(f.ctx)
}

// Local reports whether names are the operating system's.
func (f FS) Local() bool { return f.fsys == nil }

// Join returns the name of a file in dir. A local one is not cleaned, which is wrong where ".." follows a symbolic link.
func (f FS) Join(dir, name string) string {
	switch {
	case !f.Local():
		return path.Join(dir, filepath.ToSlash(name))
	case dir == "" || os.IsPathSeparator(dir[len(dir)-1]):
		return dir + name
	}
	return dir + string(filepath.Separator) + name
}

// Split returns the folder of name, for Join, and the rest.
func (f FS) Split(name string) (dir, base string) {
	if f.Local() {
		return filepath.Split(name)
	}
	return path.Split(name)
}

// tidy lets pass "./model" and "model/", which [fs.ValidPath] would not. What is absolute or has ".." is still refused.
func tidy(name string) string {
	if strings.Contains(name, "..") {
		return name
	}
	return path.Clean(name)
}

// Stat follows symbolic links.
func (f FS) Stat(name string) (fs.FileInfo, error) {
	if f.Local() {
		return os.Stat(name)
	}
	return fs.Stat(f.fsys, tidy(name))
}

// Lstat does not.
func (f FS) Lstat(name string) (fs.FileInfo, error) {
	if f.Local() {
		return os.Lstat(name)
	}
	return fs.Lstat(f.fsys, tidy(name))
}

// ReadDir lists a folder by name. It matches [errors.ErrUnsupported] where there are no listings, as over plain HTTP.
func (f FS) ReadDir(name string) ([]fs.DirEntry, error) {
	if f.Local() {
		return os.ReadDir(name)
	}
	return fs.ReadDir(f.fsys, tidy(name))
}

// ReadFile returns the content of a file that has at most limit bytes.
func (f FS) ReadFile(name string, limit int64) ([]byte, error) {
	o, err := f.Open(name)
	if err != nil {
		return nil, err
	}
	defer o.Close()
	if o.Size() > limit {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d: %w", o.Size(), limit, fs.ErrInvalid)
	}
	content := make([]byte, o.Size())
	if _, err := o.ReadAt(content, 0); err != nil && (len(content) > 0 || !errors.Is(err, io.EOF)) {
		return nil, err
	}
	return content, nil
}
