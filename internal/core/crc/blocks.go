package crc

import "sync/atomic"

// MaxBlockBytes is the largest block.
const MaxBlockBytes = 1 << 30

// A Grid cuts the Size bytes at Off of a file into blocks of BlockBytes. The last may be shorter.
type Grid struct{ Off, Size, BlockBytes int64 }

// Count returns the number of blocks.
func (g Grid) Count() int64 { return (g.Size + g.BlockBytes - 1) / g.BlockBytes }

// Block returns the place of block i in the file.
func (g Grid) Block(i int64) (off, size int64) {
	return g.Off + i*g.BlockBytes, min(g.BlockBytes, g.Size-i*g.BlockBytes)
}

// Around returns the blocks that the n bytes at off touch, and the index in g of the first.
func (g Grid) Around(off, n int64) (around Grid, first int64) {
	first = (off - g.Off) / g.BlockBytes
	start, _ := g.Block(first)
	lastOff, lastSize := g.Block((off + n - 1 - g.Off) / g.BlockBytes)
	return Grid{start, lastOff + lastSize - start, g.BlockBytes}, first
}

// Blocks collects the checksums of a grid. Each of its bytes may be added once.
type Blocks struct {
	Grid
	code   *code
	states []atomic.Uint64 // the bytes seen in the high half, and what they add to the CRC in the low
}

// NewBlocks returns blocks that have seen nothing.
func NewBlocks(g Grid) *Blocks { return &Blocks{g, castagnoliCode(), make([]atomic.Uint64, g.Count())} }

// NewIEEE is NewBlocks for the CRC-32 of the size bytes at off, which [Blocks.Total] then gives.
func NewIEEE(off, size int64) *Blocks {
	g := Grid{off, size, MaxBlockBytes}
	return &Blocks{g, ieeeCode(), make([]atomic.Uint64, g.Count())}
}

// Add takes the bytes at off of the file, which are within the grid. Any goroutine may call it.
func (b *Blocks) Add(off int64, p []byte) {
	for i := (off - b.Off) / b.BlockBytes; len(p) > 0; i++ {
		start, size := b.Block(i)
		left := start + size - off
		n := min(left, int64(len(p)))
		added := uint64(b.code.shift(b.code.of(p[:n]), uint32(left-n)))
		for state := &b.states[i]; ; {
			old := state.Load()
			if state.CompareAndSwap(old, (old^added)+uint64(n)<<32) {
				break
			}
		}
		off, p = off+n, p[n:]
	}
}

// Sum returns the CRC of block i, if all of that block has been added.
func (b *Blocks) Sum(i int64) (sum uint32, whole bool) {
	state := b.states[i].Load()
	_, size := b.Block(i)
	return uint32(state), int64(state>>32) == size
}

// Total returns the CRC of all the blocks together, if all of each has been added.
func (b *Blocks) Total() (total uint32, whole bool) {
	for i := range b.Count() {
		sum, whole := b.Sum(i)
		if !whole {
			return 0, false
		}
		_, size := b.Block(i)
		total = b.code.shift(total, uint32(size)) ^ sum
	}
	return total, true
}
