package cufile

import (
	"fmt"
	"slices"
	"sync"
	"syscall"
)

// cuFile writes part of a block by reading, changing and rewriting all of it. Two such writes at once would undo each
// other, even though their ranges do not overlap. So each claims its partial blocks first.

// An inode is the same for every descriptor of a file.
type inode struct{ device, number uint64 }

type fileBlock struct {
	inode
	index int64
}

// A claim is on the partial blocks of one write.
type claim struct {
	blocks []fileBlock
	stream *Stream // nil for a blocking call
}

var (
	claimEnded = sync.NewCond(new(sync.Mutex))
	claims     []*claim // under claimEnded.L
)

// partialBlocks returns the blocks at the ends of a write that it fills only in part.
func (t *transfer) partialBlocks() (blocks []fileBlock) {
	for _, off := range []int64{t.FileOffset, t.FileOffset + t.Size} {
		if t.Write && t.Size > 0 && off%pageBytes != 0 {
			blocks = append(blocks, fileBlock{t.entry.File.inode, off / pageBytes})
		}
	}
	return blocks
}

// claimBlocks waits for the blocking calls that are rewriting those blocks. It does not wait for a stream, which may itself
// be waiting for the caller: the same stream runs its writes in order, and another one is an error.
func claimBlocks(blocks []fileBlock, stream *Stream) (release func(), err error) {
	if len(blocks) == 0 {
		return func() {}, nil
	}
	clashes := func(other *claim) bool {
		return (stream == nil || other.stream != stream) &&
			slices.ContainsFunc(other.blocks, func(b fileBlock) bool { return slices.Contains(blocks, b) })
	}
	claimEnded.L.Lock()
	defer claimEnded.L.Unlock()
	for i := slices.IndexFunc(claims, clashes); i >= 0; i = slices.IndexFunc(claims, clashes) {
		if claims[i].stream != nil {
			return func() {}, fmt.Errorf("it shares a block of %d bytes with a write that is queued on a stream. Wait for that one first: %w", pageBytes, syscall.EBUSY)
		}
		claimEnded.Wait()
	}
	own := &claim{blocks, stream}
	claims = append(claims, own)
	return func() {
		claimEnded.L.Lock()
		defer claimEnded.L.Unlock()
		claims = slices.DeleteFunc(claims, func(c *claim) bool { return c == own })
		claimEnded.Broadcast()
	}, nil
}

// runBlocking finishes t with blocking calls.
func (d *Driver) runBlocking(t *transfer) {
	release, err := claimBlocks(t.partialBlocks(), nil)
	if t.Err = err; err == nil {
		defer release()
		t.Run(d.lib, d.run)
	}
}
