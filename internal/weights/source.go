package weights

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/target"
)

// A Source is a model as its headers describe it.
type Source struct {
	Objects []*Object
	Entries []Entry // object by object, in the order of their bytes
}

// An Entry is a tensor in an object, row-major. The format has checked that it lies within it.
type Entry struct {
	Name   string
	Block  Block
	Shape  []int64
	Object int // its index in Objects
	Off    int64
	Size   int64
}

// A Block is the least that is stored as whole bytes: Elems elements in Bytes bytes.
type Block struct{ Elems, Bytes int64 }

// HeldObjects is how many of a source's objects may stay open between the header and the data, which
// makes a save that replaces them meanwhile harmless. The format closes the others, to bound descriptors.
const HeldObjects = 128

// An Object is a file that holds tensors.
type Object struct {
	name     string
	file     *os.File // nil once closed
	identity fs.FileInfo
}

// OpenObject opens a file for the reading of its header. Its errors do not repeat the name.
func OpenObject(name string) (*Object, error) {
	file, _, err := hostio.OpenRegular(name)
	if err != nil {
		if target, linkErr := os.Readlink(name); linkErr == nil && errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("it is a symbolic link to %q: %w", target, err)
		}
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Object{name: name, file: file, identity: info}, nil
}

// ReadAt reads an object that is open.
func (o *Object) ReadAt(p []byte, off int64) (int, error) { return o.file.ReadAt(p, off) }

// Size returns the length that the file had when it was opened.
func (o *Object) Size() int64 { return o.identity.Size() }

// Close gives up the descriptor. A load opens the file again, and fails if it is no longer the same.
func (o *Object) Close() {
	if o.file != nil {
		_ = o.file.Close() // it was only read
		o.file = nil
	}
}

// handTo passes the object to a handle, and closes it.
func (o *Object) handTo(to target.Target) (target.File, error) {
	defer o.Close()
	if o.file == nil {
		again, err := OpenObject(o.name)
		if err != nil {
			return nil, fmt.Errorf("open %s again: %w", o.name, err)
		}
		o.file = again.file
		now := again.identity
		// A new file can get the number of a deleted one.
		if !os.SameFile(now, o.identity) || now.Size() != o.Size() || !now.ModTime().Equal(o.identity.ModTime()) {
			return nil, fmt.Errorf("%s was replaced or changed after its header was read. Load again", o.name)
		}
	}
	return to.Adopt(o.file)
}

// Clip keeps a name from a hostile file from filling a message.
func Clip(s string) string {
	if len(s) > 200 {
		return s[:200] + "..."
	}
	return s
}
