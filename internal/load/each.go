package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tensor"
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
	placed    int   // tensors, from the first
	yielded   int
	gpu, host *pool
	leases    []*Lease // by tensor
	noMemory  error    // why the next tensor could not be placed
}

// Each yields the tensors in order, each with the lease on its memory, until yield returns false. readAheadBytes is 0 for
// the default.
func (p *Plan) Each(ctx context.Context, run Run, readAheadBytes int64, yield func(Selected, *Lease) bool) (err error) {
	onHost := placedBytes(p.unplaced(true))
	it := &iteration{limit: fitReadAhead(cmp.Or(readAheadBytes, defaultReadAheadBytes), onHost), leases: make([]*Lease, len(p.Tensors))}
	it.gpu, it.host = newPool(run.To, placedBytes(p.unplaced(false)), it.limit), newPool(target.Target{}, onHost, it.limit)
	if it.reader, err = newReader(ctx, p, run, min(max(it.limit/jobsPerReadAhead, 1), maxJobBytes), it.place); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, it.close()) }()
	it.reportProgress()
	for it.yielded < len(p.Tensors) {
		i := it.yielded
		if err := it.await(i); err != nil {
			return err
		}
		// The reads that take its place run beside the caller's work on it.
		it.ahead -= p.Tensors[i].Bytes
		if err := it.start(); err != nil {
			return err
		}
		next, lease := p.Tensors[i], it.leases[i]
		p.Tensors[i].Data, it.leases[i] = tensor.Data{}, nil
		it.yielded++
		if !yield(next, lease) {
			break
		}
	}
	return nil
}

// fitReadAhead lowers the limit to what the host's memory allows, if tensors of so many bytes go there.
func fitReadAhead(limit, onHost int64) int64 {
	if onHost = min(limit, onHost); onHost == 0 {
		return limit
	}
	if share := hostmem.RoomFor(onHost*readAheadsPerRoom) / readAheadsPerRoom; share < onHost {
		return max(share, 1)
	}
	return limit
}

// place gives tensor i its memory. A tensor that is larger than the read-ahead is read alone.
func (it *iteration) place(i int) bool {
	if i < it.placed { // for an earlier read
		return true
	}
	t := &it.Tensors[i]
	room := it.limit - it.ahead
	// Once full, it waits for a whole job's room, so that each small tensor does not become a request.
	it.full = it.ahead > 0 && (room < t.Bytes || it.full && room < it.limit/jobsPerReadAhead)
	if it.full || it.noMemory != nil {
		return false
	}
	from := it.gpu
	if t.OnHost {
		from = it.host
	}
	if t.memory().Given() {
		it.leases[i] = &Lease{}
	} else if it.leases[i], it.noMemory = from.lease(t.Bytes, it.ahead); it.noMemory != nil {
		return false
	} else {
		t.Data = tensor.Packed(it.leases[i].data)
	}
	it.ahead += t.Bytes
	it.placed++
	return true
}

// await returns when tensor i has arrived. A lack of memory only shortens the read-ahead, until it keeps
// that very tensor out: by then the caller has had every chance to free the others.
func (it *iteration) await(i int) error {
	for i >= it.placed || it.Tensors[i].missing > 0 {
		it.noMemory = nil
		if err := it.start(); err != nil {
			return err
		}
		if i >= it.placed {
			return fmt.Errorf("tensor %q: %w", tensor.Clip(it.Tensors[i].Name), it.noMemory)
		}
		if it.Tensors[i].missing > 0 {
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
