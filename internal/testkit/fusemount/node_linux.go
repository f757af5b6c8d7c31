package fusemount

import (
	"context"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// A node is a file or folder of the backing folder, less what the options take away.
type node struct {
	*fs.LoopbackNode
	server *server
	cache  nodeCache
}

func (n *node) WrapChild(_ context.Context, child fs.InodeEmbedder) fs.InodeEmbedder {
	return &node{LoopbackNode: child.(*fs.LoopbackNode), server: n.server}
}

func (n *node) Open(ctx context.Context, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	handle, _, errno := n.LoopbackNode.Open(ctx, flags&^syscall.O_DIRECT)
	if errno != 0 {
		return nil, 0, errno
	}
	n.cache.revalidate()
	return n.wrap(handle), n.openFlags(), 0
}

func (n *node) Create(ctx context.Context, name string, flags, mode uint32, out *fuse.EntryOut) (*fs.Inode, fs.FileHandle, uint32, syscall.Errno) {
	n.cache.revalidate()
	inode, handle, _, errno := n.LoopbackNode.Create(ctx, name, flags&^syscall.O_DIRECT, mode, out)
	if errno != 0 {
		return nil, nil, 0, errno
	}
	return inode, inode.Operations().(*node).wrap(handle), n.openFlags(), 0
}

func (n *node) wrap(handle fs.FileHandle) *file {
	return &file{backing: handle.(*fs.LoopbackFile), server: n.server, cache: &n.cache}
}

func (n *node) openFlags() uint32 {
	if n.server.NoMmap {
		return fuse.FOPEN_DIRECT_IO
	}
	if n.server.CachesLikeNFS {
		return 0 // opening a file drops its pages
	}
	return fuse.FOPEN_KEEP_CACHE
}

func (*node) Tmpfile(context.Context, uint32, uint32, *fuse.EntryOut) (*fs.Inode, fs.FileHandle, uint32, syscall.Errno) {
	return nil, nil, 0, syscall.ENOSYS
}

func (n *node) Getattr(ctx context.Context, handle fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	errno := n.LoopbackNode.Getattr(ctx, unwrap(handle), out)
	if n.server.CachesLikeNFS && errno == 0 {
		n.cache.attributes(&out.Attr)
	}
	return errno
}

// Statx would pass on the backing disk's alignment, which no FUSE server knows.
func (*node) Statx(context.Context, fs.FileHandle, uint32, uint32, *fuse.StatxOut) syscall.Errno {
	return syscall.ENOSYS
}

func (n *node) Setattr(ctx context.Context, handle fs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	if _, resizes := in.GetSize(); resizes && n.server.NoTruncate {
		return syscall.ENOSYS
	}
	n.cache.revalidate()
	return n.LoopbackNode.Setattr(ctx, unwrap(handle), in, out)
}

func (n *node) Rename(ctx context.Context, name string, parent fs.InodeEmbedder, newName string, flags uint32) syscall.Errno {
	if n.server.NoRename {
		return syscall.ENOSYS
	}
	parent.(*node).cache.revalidate()
	return n.LoopbackNode.Rename(ctx, name, parent, newName, flags)
}

// A file does not embed the backing one, whose descriptor the kernel would then use without asking the server.
type file struct {
	backing *fs.LoopbackFile
	server  *server
	cache   *nodeCache
	next    int64 // where the last read ended; under server.mu
}

func unwrap(handle fs.FileHandle) fs.FileHandle {
	if f, ok := handle.(*file); ok {
		return f.backing
	}
	return nil
}

func (f *file) Read(ctx context.Context, p []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	f.server.read(f, off, len(p))
	return f.backing.Read(ctx, p, off)
}

func (f *file) Write(ctx context.Context, p []byte, off int64) (uint32, syscall.Errno) {
	time.Sleep(f.server.Latency)
	if f.server.WriteInOrder {
		var now fuse.AttrOut
		if errno := f.backing.Getattr(ctx, &now); errno != 0 {
			return 0, errno
		}
		if uint64(off) != now.Size {
			return 0, syscall.EINVAL
		}
	}
	defer f.cache.revalidate()
	return f.backing.Write(ctx, p, off)
}

// Fsync has nothing to make durable: the backing folder goes with the test.
func (*file) Fsync(context.Context, uint32) syscall.Errno { return 0 }

func (*file) Flush(context.Context) syscall.Errno { return 0 }

func (f *file) Release(ctx context.Context) syscall.Errno { return f.backing.Release(ctx) }
