package weights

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
	fsys fs.FS
}

// OS stands for local paths where an [fs.FS] is asked for. Only [In] can use it.
var OS fs.FS = osFS{}

type osFS struct{ fs.FS }

// contextFS is a file system whose calls can be cancelled, as those of package remote can.
type contextFS interface {
	WithContext(ctx context.Context) fs.FS
}

// In returns fsys as an FS for one load, whose calls end with ctx. It fails only for nil.
func In(ctx context.Context, fsys fs.FS) (FS, error) {
	switch {
	case ctx == nil:
		return FS{}, nilctx.Err
	case fsys == nil:
		return FS{}, fmt.Errorf("the file system is nil: %w", fs.ErrInvalid)
	case fsys == OS:
		return FS{ctx: ctx}, nil
	}
	if c, ok := fsys.(contextFS); ok {
		fsys = c.WithContext(ctx)
	}
	return FS{ctx, fsys}, nil
}

// ended returns why the load has ended, or nil. The zero FS has no end.
func (f FS) ended() error {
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

// FilesOf returns ReadFile for the files of a folder.
func (f FS) FilesOf(dir string) func(base string, limit int64) ([]byte, error) {
	return func(base string, limit int64) ([]byte, error) { return f.ReadFile(f.Join(dir, base), limit) }
}
