package hostio

import (
	"sync"

	"github.com/penstock-go/penstock/internal/core/hostmem"
)

const (
	bounceBytes = 1 << 20
	// Most bounces are of one disk block, at the unaligned end of a range, and every worker has some.
	edgeBytes = hostmem.MaxAlign
)

var (
	bouncePool = sync.Pool{New: func() any { return new(hostmem.Aligned(bounceBytes)) }}
	edgePool   = sync.Pool{New: func() any { return new(hostmem.Aligned(edgeBytes)) }}
)

func poolFor(n int64) *sync.Pool {
	if n <= edgeBytes {
		return &edgePool
	}
	return &bouncePool
}

// A bounce is aligned memory for direct I/O that cannot use the caller's.
type bounce struct{ buf *[]byte }

// take returns n bytes, at most bounceBytes, which last until the next take or release.
func (b *bounce) take(n int64) []byte {
	if b.buf == nil || int64(len(*b.buf)) < n {
		b.release()
		b.buf = poolFor(n).Get().(*[]byte)
	}
	return (*b.buf)[:n]
}

func (b *bounce) release() {
	if b.buf != nil {
		poolFor(int64(len(*b.buf))).Put(b.buf)
		b.buf = nil
	}
}
