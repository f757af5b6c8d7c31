package weights

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/target"
)

// HeldObjects is how many of a source's objects may stay open between the header and the data, which
// makes a save that replaces them meanwhile harmless. The format closes the others, to bound descriptors.
const HeldObjects = 128

// An Object is a file that holds tensors. It is for one goroutine at a time.
type Object struct {
	in       FS
	name     string
	identity fs.FileInfo
	// One is set until Close. A file of the operating system is read as that, whatever FS it came from.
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
	if err := f.ended(); err != nil {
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
		o.file = local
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
	if err := o.in.ended(); err != nil {
		return 0, err
	}
	if o.source != nil {
		return o.source.readAt(p, off)
	}
	return o.file.ReadAt(p, off)
}

// Section is [io.NewSectionReader] for a header whose length is known. If r is an Object on a server, that fetches
// the section in large steps, and nothing beyond it.
func Section(r io.ReaderAt, off, n int64) *io.SectionReader {
	if o, ok := r.(*Object); ok && o.source != nil {
		o.source.headerEnd = off + n
	}
	return io.NewSectionReader(r, off, n)
}

// Size returns the length that the file had when it was opened.
func (o *Object) Size() int64 { return o.identity.Size() }

// Close gives up the descriptor. A load opens the file again, and fails if it is no longer the same.
func (o *Object) Close() {
	// It was only read.
	if o.file != nil {
		_ = o.file.Close()
	} else if o.source != nil {
		_ = o.source.Close()
	}
	o.file, o.source = nil, nil
}

// OpenOn opens a file on a handle.
func (f FS) OpenOn(to target.Target, name string) (target.File, error) {
	o, err := f.Open(name)
	if err != nil {
		return nil, err
	}
	return o.handTo(to)
}

// handTo passes the object to a handle, and closes it.
func (o *Object) handTo(to target.Target) (target.File, error) {
	defer o.Close()
	if o.file == nil && o.source == nil {
		again, err := o.in.Open(o.name)
		if err != nil {
			return nil, fmt.Errorf("open %s again: %w", o.name, err)
		}
		o.file, o.source = again.file, again.source
		if !o.isStill(again.identity) {
			return nil, fmt.Errorf("%s was replaced or changed after its header was read. Load again", o.name)
		}
	}
	if o.file != nil {
		return to.Adopt(o.file)
	}
	source := o.source.Source
	o.source = nil
	return to.OpenSource(o.name, source)
}

// isStill compares more than the inode, as a new file can get the number of a deleted one.
func (o *Object) isStill(now fs.FileInfo) bool {
	if o.file != nil && !os.SameFile(now, o.identity) {
		return false
	}
	return now.Size() == o.Size() && now.ModTime().Equal(o.identity.ModTime())
}
