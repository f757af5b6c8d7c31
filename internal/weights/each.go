package weights

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/target"
)

const (
	defaultReadAheadBytes = 1 << 30
	// The read-ahead is this many jobs, so that the workers still have most of it when one ends.
	jobsPerReadAhead = 8
	// The host's free memory is at least this many read-aheads. A process that fills it gets no error, but is killed.
	readAheadsPerRoom = 4
)

// An iteration places each tensor only when the read-ahead has room for it.
type iteration struct {
	*reader
	limit     int64
	ahead     int64 // bytes of the tensors that are placed, and not yet yielded
	full      bool  // a tensor did not fit in the read-ahead
	placed    int   // wants, from the first
	yielded   int
	gpu, host *pool
	leases    []*Lease // by want
	noMemory  error    // why the next want could not be placed
}

// Each yields the tensors in order, each with the lease on its memory, until yield returns false.
func Each(ctx context.Context, to target.Target, src *Source, opts *Options, yield func(Tensor, *Lease) bool) (err error) {
	if opts.OnTensor != nil {
		return fmt.Errorf("OnTensor is for Load, and the loop gets each tensor: %w", fs.ErrInvalid)
	}
	c, err := choose(ctx, to, src, opts)
	if err != nil {
		return err
	}
	it := &iteration{limit: c.readAheadBytes(), leases: make([]*Lease, len(c.wants))}
	it.gpu, it.host = c.newPool(false, it.limit), c.newPool(true, it.limit)
	it.reader = newReader(ctx, c, min(max(it.limit/jobsPerReadAhead, 1), maxJobBytes), it.place)
	defer func() { err = errors.Join(err, it.close()) }()
	it.reportProgress()
	for it.yielded < len(c.wants) {
		i := it.yielded
		if err := it.await(i); err != nil {
			return err
		}
		// The reads that take its place run beside the caller's work on it.
		it.ahead -= c.wants[i].size()
		if err := it.start(); err != nil {
			return err
		}
		tensor, lease := c.wants[i].Tensor, it.leases[i]
		c.wants[i].Data, it.leases[i] = target.Data{}, nil
		it.yielded++
		if !yield(tensor, lease) {
			break
		}
	}
	return nil
}

// readAheadBytes returns the limit in force.
func (c *choice) readAheadBytes() int64 {
	limit := cmp.Or(c.opts.ReadAheadBytes, defaultReadAheadBytes)
	onHost := min(limit, c.pooledBytes(true))
	if onHost == 0 {
		return limit
	}
	if share := hostmem.RoomFor(onHost*readAheadsPerRoom) / readAheadsPerRoom; share < onHost {
		return max(share, 1)
	}
	return limit
}

// place gives want i its memory. A tensor that is larger than the read-ahead is read alone.
func (it *iteration) place(i int) bool {
	if i < it.placed { // for an earlier span
		return true
	}
	w := &it.wants[i]
	room := it.limit - it.ahead
	// Once full, it waits for a whole job's room, so that each small tensor does not become a request.
	it.full = it.ahead > 0 && (room < w.size() || it.full && room < it.limit/jobsPerReadAhead)
	if it.full || it.noMemory != nil {
		return false
	}
	from := it.gpu
	if w.onHost {
		from = it.host
	}
	if w.Given() {
		it.leases[i] = &Lease{}
	} else if it.leases[i], it.noMemory = from.lease(w.size(), it.ahead); it.noMemory != nil {
		return false
	} else {
		w.Data = it.leases[i].data
	}
	it.ahead += w.size()
	it.placed++
	return true
}

// await returns when want i has arrived. A lack of memory only shortens the read-ahead, until it keeps
// that very tensor out: by then the caller has had every chance to free the others.
func (it *iteration) await(i int) error {
	for i >= it.placed || it.wants[i].missing > 0 {
		it.noMemory = nil
		if err := it.start(); err != nil {
			return err
		}
		if i >= it.placed {
			return fmt.Errorf("tensor %q: %w", Clip(it.wants[i].Name), it.noMemory)
		}
		if it.wants[i].missing > 0 {
			if _, err := it.finishOldest(); err != nil {
				return err
			}
			it.reportProgress()
		}
	}
	return nil
}

// close frees what the caller has not been given.
func (it *iteration) close() (err error) {
	it.stop()
	for _, lease := range it.leases[it.yielded:it.placed] {
		err = errors.Join(err, lease.Free())
	}
	return errors.Join(err, it.gpu.close(), it.host.close())
}
