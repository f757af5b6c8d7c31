package weights

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/target"
)

// tensorAlign is what cudaMalloc gives, and so what kernels assume.
const tensorAlign = 256

func alignTensor(n int64) int64 { return (n + tensorAlign - 1) &^ (tensorAlign - 1) }

// A Model is loaded tensors.
type Model struct {
	Tensors []Tensor
	ByName  map[string]int
	Route   gds.Route
	// GPU is the one allocation behind the tensors that Load placed there. The host's is left to the collector.
	GPU target.Data
}

// Prepare pins the handle's staging while a format parses its headers, which takes about as long. It
// returns the function that waits for that.
func Prepare(h *gds.Handle) (wait func()) {
	var pinning sync.WaitGroup
	if mode := h.Config().Mode; mode == gds.ModeAuto || mode == gds.ModeStaged {
		pinning.Go(func() { _ = h.PinStaging() }) // a worker that needs the memory tries again, and reports it
	}
	return pinning.Wait
}

// Load reads all that opts chooses. If it fails, it frees what it allocated.
func Load(ctx context.Context, to target.Target, src *Source, opts *Options) (m *Model, err error) {
	c, err := choose(ctx, to, src, opts)
	if err != nil {
		return nil, err
	}
	var onGPU target.Data
	defer func() {
		if m == nil { // after an error, or a callback's panic
			err = errors.Join(err, freeWhenIdle(onGPU))
		}
	}()
	if _, err = c.placeAll(true); err != nil {
		return nil, err
	}
	if onGPU, err = c.placeAll(false); err != nil {
		return nil, err
	}
	// A small model is handed over in several steps too.
	r := newReader(ctx, c, min(max(c.total/16, stepBytes), maxJobBytes), nil)
	defer r.stop()
	if err := r.readAll(); err != nil {
		return nil, err
	}
	m = &Model{Tensors: make([]Tensor, len(c.wants)), ByName: c.byName, Route: r.route, GPU: onGPU}
	for i := range c.wants {
		m.Tensors[i] = c.wants[i].Tensor
	}
	return m, nil
}

// placeAll puts the wants for one memory that have none of the caller's into one allocation.
func (c *choice) placeAll(onHost bool) (all target.Data, err error) {
	var placed []*want
	var need int64
	for i := range c.wants {
		if w := &c.wants[i]; w.onHost == onHost && !w.Given() {
			placed = append(placed, w)
			need = alignTensor(need) + w.size()
		}
	}
	if len(placed) == 0 {
		return all, nil
	}
	if all, err = allocate(c.memoryOf(onHost), need, 0); err != nil {
		return all, err
	}
	var at int64
	for _, w := range placed {
		if w.Data, err = all.Slice(at, w.size()); err != nil {
			break
		}
		at = alignTensor(at + w.size())
	}
	return all, err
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
func (r *reader) readAll() (err error) {
	var arrived []int
	for i := range r.wants {
		if r.wants[i].size() == 0 {
			arrived = append(arrived, i)
		}
	}
	for {
		// Before the callbacks, so that the workers have work while those run.
		if err := r.start(); err != nil {
			return err
		}
		if err := r.handOver(arrived); err != nil {
			return err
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

func (r *reader) handOver(wants []int) (err error) {
	for i := 0; i < len(wants) && err == nil && r.opts.OnTensor != nil; i++ {
		err = r.opts.OnTensor(r.wants[wants[i]].Tensor)
	}
	return err
}
