package store

import (
	"context"
	"io/fs"
	"log/slog"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/base/modelfile"
	"github.com/penstock-go/penstock/internal/base/nilctx"
	"github.com/penstock-go/penstock/internal/core/digest"
)

// MaxEntries bounds a listing.
const MaxEntries = 200_000

// A Store finds names on a server. They are valid paths of package fs.
type Store interface {
	Find(ctx context.Context, name string) (*Node, error)
	List(ctx context.Context, dir string) ([]Info, error)
	// Address returns the address of a name, without a secret or a revision.
	Address(name string) string
	Logger() *slog.Logger
	Close() error
}

// A Node is a folder, or one version of a file.
type Node struct {
	Info
	Digest digest.Digest
	// A file has a Local copy on this machine, or else an Object.
	Local  string
	Object *Object
	// Checked says that the local copy had the Digest when it was last written.
	Checked bool
	// OnOpen, if set, is called each time that the file is opened. It may return a source to read in place of the Object.
	OnOpen func() (aio.StreamingSource, error)
	// OnConfirm, if set, is a further check for [FS.Confirm].
	OnConfirm func(context.Context) error
}

// NodeOf returns the node of an object.
func NodeOf(name string, o *Object) *Node {
	return &Node{Info: Info{Path: name, Bytes: o.Size(), Modified: o.ModTime()}, Digest: o.Digest(), Object: o}
}

// Folder returns the node of a folder.
func Folder(name string) *Node { return &Node{Info: Info{Path: name, Folder: true}} }

// NamesFile is for a name of which the server says nothing. A folder need not answer, and its name may well have a dot.
func NamesFile(name string) bool {
	return strings.EqualFold(path.Ext(name), ".json") || modelfile.Parse(name).Format != modelfile.NotWeights || modelfile.IsCompanion(path.Base(name))
}

// An Info is an [fs.FileInfo].
type Info struct {
	Path     string
	Bytes    int64
	Modified time.Time
	Folder   bool
}

type fileInfo struct{ Info }

func (i fileInfo) Name() string       { return path.Base(i.Path) }
func (i fileInfo) Size() int64        { return i.Bytes }
func (i fileInfo) ModTime() time.Time { return i.Modified }
func (i fileInfo) IsDir() bool        { return i.Folder }
func (i fileInfo) Sys() any           { return nil }

func (i fileInfo) Mode() fs.FileMode {
	if i.Folder {
		return fs.ModeDir | 0o555
	}
	return 0o444
}

// An FS is a Store as an [fs.FS]. It keeps to the version of each file that it has found first.
type FS struct {
	ctx context.Context
	*found
}

type found struct {
	store       Store
	lastFailure lastFailure // a loader asks about a name several times

	mu    sync.Mutex
	nodes map[string]*Node // nil once closed
}

// NewFS takes over the store.
func NewFS(ctx context.Context, s Store) FS {
	return FS{ctx, &found{store: s, nodes: map[string]*Node{".": Folder(".")}}}
}

// WithContext returns the same files, for calls that end with ctx.
func (f FS) WithContext(ctx context.Context) fs.FS { return FS{ctx, f.found} }

func (f FS) find(name string) (*Node, error) {
	switch {
	case f.ctx == nil:
		return nil, nilctx.Err
	case !fs.ValidPath(name):
		return nil, fs.ErrInvalid
	}
	if node, err := f.keep(name, nil); node != nil || err != nil {
		return node, err
	}
	if err := f.lastFailure.recent(name); err != nil {
		return nil, err
	}
	node, err := f.store.Find(f.ctx, name)
	if err != nil {
		f.lastFailure.note(name, err)
		return nil, err
	}
	return f.keep(name, node)
}

// keep returns the node that name has, which is node if it had none.
func (f *found) keep(name string, node *Node) (*Node, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.nodes == nil {
		return nil, errClosed
	}
	if f.nodes[name] == nil && node != nil {
		f.nodes[name] = node
	}
	return f.nodes[name], nil
}

// Open implements [fs.FS].
func (f FS) Open(name string) (fs.File, error) {
	node, err := f.find(name)
	switch {
	case err != nil:
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	case node.Folder:
		return &folder{fs: f, info: node.Info}, nil
	}
	var source aio.StreamingSource
	if node.OnOpen != nil {
		if source, err = node.OnOpen(); err != nil {
			return nil, &fs.PathError{Op: "open", Path: name, Err: err}
		}
	}
	if node.Local != "" {
		return openLocal(node.Local)
	}
	if source == nil {
		source = node.Object
	}
	return &file{ctx: f.ctx, info: node.Info, digest: node.Digest, source: source}, nil
}

// Store returns what the FS was made of.
func (f FS) Store() Store { return f.store }

// Node returns the version of a file that the FS keeps to.
func (f FS) Node(name string) (*Node, error) { return f.find(name) }

// Digest returns the hash that the server states for a file that has been found, and [Node.Checked].
func (f FS) Digest(name string) (stated digest.Digest, checked bool) {
	if node, _ := f.keep(path.Clean(name), nil); node != nil {
		return node.Digest, node.Checked
	}
	return digest.Digest{}, false
}

// Confirm returns an error that matches [ErrChanged] unless all the named files are still the versions that were found.
// Then they were on the server together, so that none is from before an update and another from after it. reread lets it
// fetch all the bytes again from a server that has no other way to tell.
func (f FS) Confirm(names []string, reread bool) error {
	group, ctx := errgroup.WithContext(f.ctx)
	group.SetLimit(32)
	for _, name := range names {
		if node, _ := f.keep(path.Clean(name), nil); node != nil && node.Object != nil {
			group.Go(func() error { return node.Object.Confirm(ctx, len(names) == 1, reread) })
			if node.OnConfirm != nil && len(names) > 1 {
				group.Go(func() error { return node.OnConfirm(ctx) })
			}
		}
	}
	return group.Wait()
}

// Stat implements [fs.StatFS].
func (f FS) Stat(name string) (fs.FileInfo, error) {
	node, err := f.find(name)
	if err != nil {
		return nil, &fs.PathError{Op: "stat", Path: name, Err: err}
	}
	return fileInfo{node.Info}, nil
}

// ReadDir implements [fs.ReadDirFS].
func (f FS) ReadDir(name string) ([]fs.DirEntry, error) {
	listing, err := f.list(name)
	if err != nil {
		return nil, &fs.PathError{Op: "list", Path: name, Err: err}
	}
	entries := make([]fs.DirEntry, len(listing))
	for i, info := range listing {
		entries[i] = fs.FileInfoToDirEntry(fileInfo{info})
	}
	slices.SortStableFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return slices.CompactFunc(entries, func(a, b fs.DirEntry) bool { return a.Name() == b.Name() }), nil
}

func (f FS) list(name string) ([]Info, error) {
	node, err := f.find(name)
	if err != nil {
		return nil, err
	}
	if !node.Folder {
		return nil, syscall.ENOTDIR
	}
	return f.store.List(f.ctx, name)
}

// Close closes the store.
func (f FS) Close() error {
	f.mu.Lock()
	closed := f.nodes == nil
	f.nodes = nil
	f.mu.Unlock()
	if closed {
		return errClosed
	}
	return f.store.Close()
}
