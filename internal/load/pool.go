package load

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"syscall"

	"github.com/penstock-go/penstock/internal/target"
)

const maxSlabBytes = 256 << 20

// A pool lends tensors their memory out of slabs, and reuses what comes back. Allocating and freeing each
// on a GPU would take longer than loading it, and every free would wait for the whole device.
type pool struct {
	memory    target.Target
	slabBytes int64 // a larger tensor has a slab to itself
	keepBytes int64 // of empty slabs, for later tensors

	mu    sync.Mutex
	slabs []*slab
}

type slab struct {
	data   target.Data
	holes  []hole // in order, and never touching
	leases int
}

type hole struct{ start, end int64 }

// A Lease is the memory of one tensor. The zero Lease stands for the caller's own memory.
type Lease struct {
	data target.Data
	pool *pool
	slab *slab
	hole hole

	mu    sync.Mutex
	freed bool
}

// newPool returns one for tensors of so many bytes in all.
func newPool(memory target.Target, allBytes, readAheadBytes int64) *pool {
	slabBytes := alignTensor(min(readAheadBytes/4, allBytes, maxSlabBytes))
	return &pool{memory: memory, slabBytes: slabBytes, keepBytes: readAheadBytes}
}

// lease lends n bytes. unfilled is as for allocate.
func (p *pool) lease(n, unfilled int64) (l *Lease, err error) {
	l = &Lease{}
	if n == 0 {
		l.data, err = p.memory.Alloc(0)
		return l, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	l.pool = p
	if l.slab, l.hole, err = p.find(alignTensor(n), unfilled); err != nil {
		return nil, err
	}
	if l.data, err = p.memory.Borrow(l.slab.data, l.hole.start, n); err != nil {
		l.slab.giveBack(l.hole)
		return nil, err
	}
	return l, nil
}

// find takes n bytes of the first slab that has them, or of a new one.
func (p *pool) find(n, unfilled int64) (*slab, hole, error) {
	for _, s := range p.slabs {
		if h, ok := s.take(n); ok {
			return s, h, nil
		}
	}
	size := max(n, p.slabBytes)
	data, err := allocate(p.memory, size, unfilled)
	if errors.Is(err, syscall.ENOMEM) {
		size = n
		if err = p.trim(0); err == nil {
			data, err = allocate(p.memory, size, unfilled)
		}
	}
	if err != nil {
		return nil, hole{}, err
	}
	s := &slab{data: data, holes: []hole{{0, size}}}
	p.slabs = append(p.slabs, s)
	h, _ := s.take(n)
	return s, h, nil
}

// trim frees the empty slabs, but for keepBytes of them.
func (p *pool) trim(keepBytes int64) (err error) {
	p.slabs = slices.DeleteFunc(p.slabs, func(s *slab) bool {
		if s.leases > 0 {
			return false
		}
		if size := s.data.Len(); size <= keepBytes {
			keepBytes -= size
			return false
		}
		err = errors.Join(err, s.data.Free())
		return true
	})
	return err
}

// close ends the lending. Each slab that is still in use goes with its last lease.
func (p *pool) close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.keepBytes = 0
	return p.trim(0)
}

func (s *slab) take(n int64) (hole, bool) {
	i := slices.IndexFunc(s.holes, func(h hole) bool { return h.end-h.start >= n })
	if i < 0 {
		return hole{}, false
	}
	taken := hole{s.holes[i].start, s.holes[i].start + n}
	s.holes[i].start = taken.end
	if taken.end == s.holes[i].end {
		s.holes = slices.Delete(s.holes, i, i+1)
	}
	s.leases++
	return taken, true
}

func (s *slab) giveBack(h hole) {
	from := 0
	for from < len(s.holes) && s.holes[from].end < h.start {
		from++
	}
	to := from
	for ; to < len(s.holes) && s.holes[to].start <= h.end; to++ {
		h = hole{min(h.start, s.holes[to].start), max(h.end, s.holes[to].end)}
	}
	s.holes = slices.Replace(s.holes, from, to, h)
	s.leases--
}

// Free gives the memory back. While a transfer uses it, Free fails with EBUSY and changes nothing.
func (l *Lease) Free() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.freed {
		return fmt.Errorf("the tensor has been freed: %w", fs.ErrClosed)
	}
	err := l.data.Free()
	switch {
	case errors.Is(err, syscall.EBUSY):
		return err
	case errors.Is(err, fs.ErrClosed): // the caller has freed the buffer itself, which gives no memory back
		err = nil
	}
	l.freed, l.data = true, target.Data{}
	if l.pool == nil {
		return err
	}
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	s := l.slab
	l.slab = nil
	s.giveBack(l.hole)
	if s.leases == 0 {
		err = errors.Join(err, l.pool.trim(l.pool.keepBytes))
	}
	return err
}
