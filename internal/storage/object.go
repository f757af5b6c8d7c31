package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"syscall"

	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/target"
)

// An Object is a file that holds tensors. One goroutine reads its header. After that, any may call [Object.OpenOn].
type Object struct {
	in       FS
	name     string
	identity fs.FileInfo
	local    bool // it is a file of the operating system, whatever FS it came from

	mu sync.Mutex
	// One is set while the object is open.
	file   *os.File
	source *headSource
}

// Open opens a file for the reading of its header. Its errors do not repeat the name.
func (f FS) Open(name string) (*Object, error) {
	file, err := f.open(name)
	if err != nil {
		return nil, err
	}
	o := &Object{in: f, name: name}
	if o.identity, err = file.Stat(); err == nil {
		err = o.take(file)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return o, nil
}

func (f FS) open(name string) (fs.File, error) {
	if err := f.Err(); err != nil {
		return nil, err
	}
	if f.Local() {
		return openLocal(name)
	}
	if !fs.ValidPath(tidy(name)) {
		return nil, fmt.Errorf("a name in an fs.FS is relative to its root, and has no \"..\": %w", fs.ErrInvalid)
	}
	file, err := f.fsys.Open(tidy(name))
	if named, ok := err.(*fs.PathError); ok { //nolint:errorlint // only the outermost layer
		err = named.Err
	}
	return file, err
}

func openLocal(name string) (*os.File, error) {
	file, _, err := hostio.OpenRegular(name)
	if errors.Is(err, fs.ErrNotExist) {
		if target, linkErr := os.Readlink(name); linkErr == nil {
			err = fmt.Errorf("it is a symbolic link to %q: %w", target, err)
		}
	}
	return file, err
}

func (o *Object) take(file fs.File) error {
	if o.identity.IsDir() {
		return syscall.EISDIR
	}
	if local, ok := file.(*os.File); ok {
		o.file, o.local = local, true
		return nil
	}
	source, err := sourceOf(file, o.Size())
	if err == nil {
		o.source = &headSource{ctx: o.in.ctx, Source: source}
	}
	return err
}

// ReadAt reads an object that is open. It fails once the load has ended, which is what cancels a parser.
func (o *Object) ReadAt(p []byte, off int64) (int, error) {
	if err := o.in.Err(); err != nil {
		return 0, err
	}
	if o.source != nil {
		return o.source.readAt(p, off)
	}
	return o.file.ReadAt(p, off)
}

// ReadExactly fills p, and fetches nothing ahead from a server. Unlike ReadAt, several goroutines may call it at once.
func (o *Object) ReadExactly(p []byte, off int64) (err error) {
	if err := o.in.Err(); err != nil || len(p) == 0 {
		return err
	}
	if o.source != nil {
		err = o.source.ReadAt(o.source.ctx, p, off)
	} else {
		_, err = o.file.ReadAt(p, off)
	}
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("the file shrank while it was being read: %w", io.ErrUnexpectedEOF)
	}
	return err
}

// Section is [io.NewSectionReader] for a header whose length is known. If r is an Object on a server, that fetches
// the section in large steps, and nothing beyond it.
func Section(r io.ReaderAt, off, n int64) *io.SectionReader {
	if o, ok := r.(*Object); ok && o.source != nil {
		o.source.headerEnd = off + n
	}
	return io.NewSectionReader(r, off, n)
}

// Name returns the name that it was opened by.
func (o *Object) Name() string { return o.name }

// Local reports whether it is a file of the operating system.
func (o *Object) Local() bool { return o.local }

// Size returns the length that the file had when it was opened.
func (o *Object) Size() int64 { return o.identity.Size() }

// CachedBytes returns about how much of a local file is in the page cache, or false if that cannot be told.
func (o *Object) CachedBytes() (cached int64, known bool) {
	again, err := o.in.With(context.Background()).Open(o.name)
	if err != nil {
		return 0, false
	}
	defer again.Close()
	if again.file == nil {
		return 0, false
	}
	return hostio.CachedBytes(again.file, o.Size())
}

// Close gives up the descriptor. A load opens the file again, and fails if it is no longer the same.
func (o *Object) Close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	// It was only read.
	if o.file != nil {
		_ = o.file.Close()
	} else if o.source != nil {
		_ = o.source.Close()
	}
	o.file, o.source = nil, nil
}

// OpenOn returns the object as a file of a handle, for a load that ends with ctx. A local one that is open stays so.
func (o *Object) OpenOn(ctx context.Context, to target.Target) (target.File, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	from := o
	if o.file == nil && o.source == nil {
		var err error
		if from, err = o.in.With(ctx).Open(o.name); err != nil {
			return nil, fmt.Errorf("open %s again: %w", o.name, err)
		}
		defer from.Close()
		if !o.isStill(from.identity) {
			return nil, o.changed()
		}
	}
	if from.file != nil {
		return to.Adopt(from.file)
	}
	source := from.source.Source
	from.source = nil
	return to.OpenSource(o.name, source)
}

// CheckUnchanged fails if a local file has been written to since its header was read, as by a program that saves in place.
// Until a load has the file open, it also fails for one that was closed and has been replaced or deleted.
func (o *Object) CheckUnchanged(openInLoad bool) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.local {
		return nil // a server is asked with each request
	}
	var now fs.FileInfo
	var err error
	if o.file != nil {
		now, err = o.file.Stat()
	} else if now, err = o.in.With(context.Background()).Stat(o.name); openInLoad && (err != nil || !os.SameFile(now, o.identity)) {
		return nil
	}
	switch {
	case err != nil:
		return err
	case now.Size() < o.Size() && os.SameFile(now, o.identity):
		return fmt.Errorf("%s shrank while it was being read: %w", o.name, io.ErrUnexpectedEOF)
	case !o.isStill(now):
		return o.changed()
	}
	return nil
}

func (o *Object) changed() error {
	return fmt.Errorf("%s was replaced or changed after its header was read. Load again", o.name)
}

// SameAs reports whether two openings of a name found the same version of the same file.
func (o *Object) SameAs(other *Object) bool { return o.name == other.name && o.isStill(other.identity) }

// isStill compares more than the inode, as a new file can get the number of a deleted one.
func (o *Object) isStill(now fs.FileInfo) bool {
	return (!o.local || os.SameFile(now, o.identity)) && now.Size() == o.Size() && now.ModTime().Equal(o.identity.ModTime())
}
