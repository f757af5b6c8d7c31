package fusemount

import (
	"context"
	"sync"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// A nodeCache is what an NFS client remembers of one file or folder. The kernel caches nothing of these mounts, so the server
// does it by NFS's rules: only opening the node, or changing it through this mount, makes it forget.
type nodeCache struct {
	mu     sync.Mutex
	attr   *fuse.Attr
	absent map[string]bool // the names in a folder that were not found
}

func (c *nodeCache) revalidate() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.attr, c.absent = nil, nil
}

// attributes replaces the true size and time with those that were seen first.
func (c *nodeCache) attributes(attr *fuse.Attr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.attr == nil || c.attr.Ino != attr.Ino {
		c.attr = new(*attr)
	}
	attr.Size, attr.Mtime, attr.Mtimensec = c.attr.Size, c.attr.Mtime, c.attr.Mtimensec
}

func (n *node) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	if !n.server.CachesLikeNFS {
		return n.LoopbackNode.Lookup(ctx, name, out)
	}
	n.cache.mu.Lock()
	defer n.cache.mu.Unlock()
	if n.cache.absent[name] {
		return nil, syscall.ENOENT
	}
	child, errno := n.LoopbackNode.Lookup(ctx, name, out)
	if errno == syscall.ENOENT {
		if n.cache.absent == nil {
			n.cache.absent = map[string]bool{}
		}
		n.cache.absent[name] = true
	}
	return child, errno
}

func (n *node) OpendirHandle(ctx context.Context, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	n.cache.revalidate()
	return n.LoopbackNode.OpendirHandle(ctx, flags)
}

func (n *node) Mkdir(ctx context.Context, name string, mode uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	defer n.cache.revalidate()
	return n.LoopbackNode.Mkdir(ctx, name, mode, out)
}

func (n *node) Link(ctx context.Context, target fs.InodeEmbedder, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	defer n.cache.revalidate()
	return n.LoopbackNode.Link(ctx, target, name, out)
}
