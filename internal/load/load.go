package load

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tensor"
)

// tensorAlign is what cudaMalloc gives, and so what kernels assume.
const tensorAlign = 256

func alignTensor(n int64) int64 { return (n + tensorAlign - 1) &^ (tensorAlign - 1) }

// Loaded is the outcome of [Plan.Load]. The plan's tensors have their Data.
type Loaded struct {
	Route gds.Route
	// OnGPU is the one allocation behind the tensors that were placed there. The host's is left to the collector.
	OnGPU target.Data
}

// Load runs the whole plan, and tells onTensor, which may be nil, of each tensor that has arrived. If it fails, it frees
// what it allocated.
func (p *Plan) Load(ctx context.Context, run Run, onTensor func(*Selected) error) (loaded *Loaded, err error) {
	var onGPU target.Data
	defer func() {
		if loaded == nil { // after an error, or a callback's panic
			err = errors.Join(err, freeWhenIdle(onGPU))
		}
	}()
	// A small model is handed over in several steps too.
	r, err := newReader(ctx, p, run, min(max(p.readBytes/16, stepBytes), maxJobBytes), nil)
	if err != nil {
		return nil, err
	}
	defer r.stop()
	if _, err = placeAll(target.Target{}, p.unplaced(true)); err != nil {
		return nil, err
	}
	if onGPU, err = placeAll(run.To, p.unplaced(false)); err != nil {
		return nil, err
	}
	if err := r.readAll(onTensor); err != nil {
		return nil, err
	}
	return &Loaded{r.route, onGPU}, nil
}

// unplaced returns the tensors for one kind of memory that have none of the caller's.
func (p *Plan) unplaced(onHost bool) (all []*Selected) {
	for i := range p.Tensors {
		if t := &p.Tensors[i]; t.OnHost == onHost && !t.memory().Given() {
			all = append(all, t)
		}
	}
	return all
}

// placedBytes returns the memory that tensors take together.
func placedBytes(tensors []*Selected) (need int64) {
	for _, t := range tensors {
		need = alignTensor(need) + t.Bytes
	}
	return need
}

// placeAll puts tensors into one allocation.
func placeAll(memory target.Target, tensors []*Selected) (all target.Data, err error) {
	if len(tensors) == 0 {
		return all, nil
	}
	if all, err = allocate(memory, placedBytes(tensors), 0); err != nil {
		return all, err
	}
	var at int64
	for _, t := range tensors {
		part, err := all.Slice(at, t.Bytes)
		if err != nil {
			return all, err
		}
		t.Data, at = tensor.Packed(part), alignTensor(at+t.Bytes)
	}
	return all, nil
}

// allocate asks first, because on the host a try could get the process killed. The host counts a page only once it is
// filled, so unfilled is what earlier allocations may yet take.
func allocate(memory target.Target, need, unfilled int64) (target.Data, error) {
	if memory.GPU != nil {
		unfilled = 0
	}
	room, err := memory.RoomFor(need + unfilled)
	if err != nil {
		return target.Data{}, err
	}
	if room = max(room-unfilled, 0); need > room {
		return target.Data{}, fmt.Errorf("the tensors need %s, and %s has %s free: %w", describeBytes(need), memory, describeBytes(room), syscall.ENOMEM)
	}
	return memory.Alloc(need)
}

func describeBytes(n int64) string { return fmt.Sprintf("%d bytes (%.1f GiB)", n, float64(n)/(1<<30)) }

// freeWhenIdle waits for the transfers that a callback has started on its tensors. They can be of any
// handle, so only the buffer knows of them.
func freeWhenIdle(d target.Data) error {
	for {
		if err := d.Free(); !errors.Is(err, syscall.EBUSY) {
			return err
		}
		time.Sleep(time.Millisecond)
	}
}

// readAll hands the tensors over as their jobs end, until all have arrived or something fails.
func (r *reader) readAll(onTensor func(*Selected) error) (err error) {
	var arrived []int
	for i := range r.Tensors {
		if r.Tensors[i].Bytes == 0 {
			arrived = append(arrived, i)
		}
	}
	for {
		// Before the callbacks, so that the workers have work while those run.
		if err := r.start(); err != nil {
			return err
		}
		for i := 0; i < len(arrived) && onTensor != nil; i++ {
			if err := onTensor(&r.Tensors[arrived[i]]); err != nil {
				return err
			}
		}
		r.reportProgress()
		if len(r.inFlight) == 0 {
			return nil
		}
		if arrived, err = r.finishOldest(); err != nil {
			return err
		}
	}
}
