package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/penstock-go/penstock/internal/base/nilctx"
	"github.com/penstock-go/penstock/internal/base/redact"
)

// A Store is a place to save to: a local folder, or a prefix in a bucket. Names are relative to it, and have slashes.
// Any goroutine may use it.
//
// One object changes atomically, and no two change together. Every client sees a change as soon as its call has
// returned. A change whose call failed may still have happened. Folders are made as needed.
type Store interface {
	// Create starts an object of that size. Nobody sees it before [Draft.Publish].
	Create(ctx context.Context, name string, size int64, opts WriteOptions) (Draft, error)
	// Put creates and publishes a small object.
	Put(ctx context.Context, name string, data []byte, opts WriteOptions) error
	// Get returns a small object. The error matches [fs.ErrNotExist] only if there is none of that name.
	Get(ctx context.Context, name string) ([]byte, error)
	// Has reports whether an object exists, without reading it.
	Has(ctx context.Context, name string) (bool, error)
	// List returns what a folder holds, sorted by name. A folder that does not exist is empty. The result may lack
	// names that are added or deleted during the call.
	List(ctx context.Context, dir string) ([]Item, error)
	// Delete removes objects and drafts, in any order. It ignores names that do not exist. Of a symbolic link it removes
	// the link.
	Delete(ctx context.Context, names ...string) error
	// DeleteFolder removes a folder if it is empty. Some S3 stores list it for a while longer.
	DeleteFolder(ctx context.Context, dir string) error
	// Sync makes the deletions in a folder durable, and the folders that were made in it.
	Sync(ctx context.Context, dir string) error

	// TryLock takes a lock, or fails with a [*LockedError]. The holder renews the lock at that interval, and loses it
	// soon after its process ends.
	TryLock(ctx context.Context, name string, renewal time.Duration) (Lock, error)
	// CheckUnlocked fails with a [*LockedError] if any of these locks in dir is held. Call it only after TryLock.
	CheckUnlocked(ctx context.Context, dir string, bases ...string) error

	// Files returns the store for the formats and the loader to read, and the name of the store's own folder in it.
	Files(ctx context.Context) (in FS, root string)
	// CloseIdle closes the connections that are not in use. The store stays usable.
	CloseIdle()
}

// WriteOptions refines Create and Put.
type WriteOptions struct {
	// IfAbsent fails the publication with [fs.ErrExist] if the name is taken. Some S3 stores ignore it, so it is a second
	// line of defence, and no protocol may rely on it.
	IfAbsent bool
	// Volatile says that a small object need not survive a power cut, which saves its syncs.
	Volatile bool
	// Supersedes names objects that this one takes the place of. It gets the permissions of the most private.
	Supersedes []string
	// Tidy first removes the drafts that dead processes left in the same folder.
	Tidy bool
}

// A Draft is an object that is being written. End it with Publish or Abort.
type Draft interface {
	// WriteAt takes each byte once, in any order. It does not keep p.
	io.WriterAt
	// File returns the local file, for a handle to write to in place of WriteAt, or nil if there is none.
	File() *os.File
	// Publish makes the object durable and visible. If it fails, the draft has been aborted.
	Publish() error
	// Abort discards the draft, even after the context of Create has ended.
	Abort() error
}

// An Item is one name in a folder.
type Item struct {
	Name string
	Kind ItemKind
	// DraftOf is the name that a draft will have, and is empty for all else.
	DraftOf string
}

// ItemKind tells objects from folders.
type ItemKind uint8

// The kinds. Only a local folder has links.
const (
	KindObject ItemKind = iota
	KindFolder
	KindLink
)

// MaxSmallBytes is the largest object that Get returns.
const MaxSmallBytes = 512 << 20

// A StoreOpener returns the store at a URL.
type StoreOpener func(ctx context.Context, address string) (Store, error)

var storeOpeners sync.Map // by scheme

// RegisterStore lets [OpenStore] take the URLs of a scheme.
func RegisterStore(scheme string, open StoreOpener) { storeOpeners.Store(scheme, open) }

// OpenStore returns the store at a path or a URL. It creates nothing.
func OpenStore(ctx context.Context, address string) (Store, error) {
	scheme := SchemeOf(address)
	open, registered := storeOpeners.Load(scheme)
	switch {
	case ctx == nil:
		return nil, nilctx.Err
	case address == "":
		return nil, fmt.Errorf("name a folder: %w", fs.ErrInvalid)
	case scheme == "":
		return OpenFolder(address)
	case registered:
		return open.(StoreOpener)(ctx, address)
	case scheme == "s3":
		return nil, fmt.Errorf(`an s3:// address needs: import _ "github.com/penstock-go/penstock/remote/s3": %w`, errors.ErrUnsupported)
	}
	return nil, fmt.Errorf("%s is neither a local path nor an s3:// address, the two places that take saves: %w", redact.Address(address), errors.ErrUnsupported)
}

// Shown returns an address for a message: a URL without its secrets, and a path as it is.
func Shown(address string) string {
	if SchemeOf(address) == "" {
		return address
	}
	return redact.Address(address)
}
