package hostmem

import (
	"fmt"
	"io/fs"
	"math"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"
	"unsafe"
	"weak"
)

// largeBytes is the size from which an allocation is checked before the runtime is asked for it.
const largeBytes = 16 * hugePageBytes

// Alloc is [Aligned], zeroed, but refuses a size for which the Go runtime would end the process.
func Alloc(n int64) ([]byte, error) {
	switch {
	case n < 0:
		return nil, fmt.Errorf("the size is negative: %w", fs.ErrInvalid)
	case n > math.MaxInt/2:
		return nil, syscall.ENOMEM
	case n < largeBytes:
		return Aligned(int(n)), nil
	}
	b, err := allocLarge(int(n))
	if err != nil {
		debug.FreeOSMemory() // a block that was freed may not have been collected yet
		b, err = allocLarge(int(n))
	}
	return b, err
}

// Under "ulimit -v" the Go heap cannot be trusted to reuse a large block: it never unmaps one, a small
// object placed in it makes it too short, and the growth that follows is fatal. So there a block that
// nothing refers to any more comes back here, without its pages.
var blocks struct {
	sync.Mutex
	all []block
}

type block struct {
	size     int                // with the room for alignment
	inUse    weak.Pointer[byte] // nil once it is garbage
	returned chan []byte
}

func allocLarge(n int) ([]byte, error) {
	size := paddedSize(n, hugePageBytes)
	if !AddressSpaceIsLimited() {
		if err := checkAvailable(size); err != nil {
			return nil, err
		}
		return Aligned(n), nil
	}
	blocks.Lock()
	defer blocks.Unlock()
	var whole []byte
	if i := slices.IndexFunc(blocks.all, func(b block) bool { return b.spareBytes() >= size }); i >= 0 {
		whole = <-blocks.all[i].returned
		blocks.all = slices.Delete(blocks.all, i, i+1)
	} else if err := checkAvailable(size + runtimeReserve()); err != nil {
		return nil, err
	} else {
		whole = make([]byte, size)
	}
	watch(whole)
	b := alignUp(whole, hugePageBytes)[:n:n]
	adviseHuge(b)
	return b, nil
}

// watch enters a block, in order of size so that the smallest that fits is reused.
func watch(whole []byte) {
	b := block{size: len(whole), inUse: weak.Make(&whole[0]), returned: make(chan []byte, 1)}
	runtime.SetFinalizer(&whole[0], func(start *byte) {
		again := unsafe.Slice(start, b.size)
		discard(alignUp(again, hugePageBytes)[:b.size-hugePageBytes])
		b.returned <- again
	})
	at, _ := slices.BinarySearchFunc(blocks.all, b.size, func(b block, size int) int { return b.size - size })
	blocks.all = slices.Insert(blocks.all, at, b)
}

func (b block) spareBytes() int {
	if b.inUse.Value() != nil {
		return 0
	}
	return b.size
}

func largestSpare() (n int64) {
	blocks.Lock()
	defer blocks.Unlock()
	for _, b := range blocks.all {
		n = max(n, int64(b.spareBytes()-hugePageBytes))
	}
	return n
}

// runtimeReserve is the address space that has to stay free: the heap grows in arenas of 64 MiB, and each
// thread that the transfer starts takes a stack and one of the C library's arenas.
func runtimeReserve() int {
	const arenaBytes, stackBytes = 64 << 20, 8 << 20
	threads := min(runtime.GOMAXPROCS(0), 16) + 2
	return 2*arenaBytes + threads*(stackBytes+arenaBytes)
}
