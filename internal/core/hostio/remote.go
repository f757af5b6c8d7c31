package hostio

import "github.com/penstock-go/penstock/internal/core/pagecache"

// A storage is the kind of file system under a file, as far as it decides how to keep reads in flight.
type storage uint8

const (
	local storage = iota
	// network is NFS, Lustre and their kin, where a read that misses the page cache waits for a server.
	network
	// fuse can also block in io_submit, and then sends the parts of a direct read to its server one after another.
	fuse
	// prefetching is Mountpoint for S3. It is fast only through its prefetch, which it drops when a descriptor
	// seeks more than 1 MiB back or 16 MiB on, as it does under reads that overtake each other.
	prefetching
)

// fuseRequestBytes is what FUSE asks of its server at once, unless the server allows more.
const fuseRequestBytes = 128 << 10

// Remote reports whether a read of f may wait for a server.
func (f *File) Remote() bool { return f.storage != local }

// InOrder reports whether reads of f should go one at a time, through a Lane.
func (f *File) InOrder() bool { return f.storage == prefetching }

// ReadBlock returns the size of the blocks in which to read n bytes at off, for a worker that can have no more bytes
// than those in flight. It is BlockSize, unless smaller ones overlap more of the file system's delay.
func (f *File) ReadBlock(cfg *Config, off, n int64) int64 {
	if f.storage != fuse || n <= fuseRequestBytes {
		return int64(cfg.BlockSize)
	}
	if state, cached := f.Cache.Run(off, n); state == pagecache.Cached && cached == n && f.mode != CacheDirect {
		return int64(cfg.BlockSize)
	}
	requests := (n + fuseRequestBytes - 1) / fuseRequestBytes
	depth := int64(cfg.QueueDepth)
	return min((requests+depth-1)/depth*fuseRequestBytes, int64(cfg.BlockSize))
}
