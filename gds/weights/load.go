package weights

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/load"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tensor"
)

// A Model is loaded tensors. Like a buffer, it outlives the handle that loaded it.
type Model struct {
	Tensors []Tensor // in the order of [Contents]
	// These three are as in [Contents]. With any Conflicts, the shards may well be from different saves.
	Metadata      map[string]string
	TypedMetadata map[string]Value
	Conflicts     []Conflict

	Route gds.Route // for a load to the host, only IO and Fallbacks are set
	// Unverified is how many of the tensors' bytes were compared with no checksum. See [Verify].
	Unverified int64

	byName map[string]int
	onGPU  target.Data // the one allocation behind the tensors that Load placed there
}

// Tensor returns the tensor of that name, or nil.
func (m *Model) Tensor(name string) *Tensor {
	if i, ok := m.byName[name]; ok {
		return &m.Tensors[i]
	}
	return nil
}

// Free releases the memory that Load allocated. Tensors in the caller's own memory are not affected. Host memory is left
// to the garbage collector, so slices of it that are still in use stay valid.
func (m *Model) Free() error {
	if err := m.onGPU.Free(); err != nil {
		return err
	}
	m.Tensors, m.byName, m.onGPU = nil, nil, target.Data{}
	return nil
}

// Load reads the model at an address into the handle's kind of memory. opts may be nil.
//
// The tensors that it places in one memory share one allocation, each at a multiple of 256 bytes. If that would not fit,
// it fails before reading, with the sizes and an error that matches [syscall.ENOMEM].
func Load(ctx context.Context, h Handle, address string, opts *LoadOptions) (m *Model, err error) {
	err = withSource(ctx, h, address, opts, func(src *Source) error {
		m, err = src.Load(ctx, h, opts)
		return err
	})
	if err != nil && m != nil {
		return nil, errors.Join(err, m.Free())
	}
	return m, err
}

// withSource opens a model for one load. It pins the handle's staging while the headers are parsed, which takes about as long.
func withSource(ctx context.Context, h Handle, address string, opts *LoadOptions, use func(*Source) error) (err error) {
	to, err := target.Of(h)
	if err != nil {
		return fmt.Errorf("weights: load: %w", err)
	}
	var pinning sync.WaitGroup
	defer pinning.Wait()
	src, err := open(ctx, address, cmp.Or(opts, &LoadOptions{}), func(in storage.FS, found format.Found) {
		if to.GPU == nil || !in.Local() {
			return
		}
		if info, err := in.Stat(found.Name); err == nil && (info.IsDir() || safetensors.IsIndex(found.Name) || info.Size() >= largeBytes) {
			pinning.Go(func() { pinStaging(to.GPU) })
		}
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, src.Close()) }()
	return use(src)
}

// A model of this size keeps all the workers of a handle busy, so each will need its staging.
const largeBytes = 256 << 20

func (s *Source) isLarge() bool {
	var size int64
	for i := 0; s.model != nil && i < len(s.model.Files) && size < largeBytes; i++ {
		if f := s.model.Files[i]; f != nil && f.Local() {
			size += min(f.Size(), largeBytes)
		}
	}
	return size >= largeBytes
}

func pinStaging(h *gds.Handle) {
	if mode := h.Config().Mode; mode == gds.ModeAuto || mode == gds.ModeStaged {
		_ = h.PinStaging() // a worker that needs the memory tries again, and reports it
	}
}

// Load is the function [Load] for a model that is open. The options Variant, Format and FS have had their effect in [Open].
func (s *Source) Load(ctx context.Context, h Handle, opts *LoadOptions) (m *Model, err error) {
	opts = cmp.Or(opts, &LoadOptions{})
	var onTensor func(*load.Selected) error
	if opts.OnTensor != nil {
		onTensor = func(t *load.Selected) error { return opts.OnTensor(tensorOf(t)) }
	}
	err = s.run(ctx, h, opts, func(plan *load.Plan, run load.Run, byName map[string]int) error {
		loaded, err := plan.Load(ctx, run, onTensor)
		if err != nil {
			return err
		}
		m = &Model{Metadata: s.model.Metadata, TypedMetadata: s.model.Typed, Conflicts: s.model.Conflicts, Route: loaded.Route, byName: byName, onGPU: loaded.OnGPU}
		m.Tensors = slices.Grow(m.Tensors, len(plan.Tensors))
		for i := range plan.Tensors {
			m.Tensors = append(m.Tensors, tensorOf(&plan.Tensors[i]))
			m.Unverified += plan.Tensors[i].Unverified
		}
		return nil
	})
	return m, err
}

func tensorOf(t *load.Selected) Tensor { return Tensor{Info: copyOf(t.Info), Data: t.Data} }

// run plans a load, has execute carry it out, and names the model in the error.
func (s *Source) run(ctx context.Context, h Handle, opts *LoadOptions, execute func(*load.Plan, load.Run, map[string]int) error) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("weights: load %s: %w", s.address, err)
		}
	}()
	to, err := target.Of(h)
	if err != nil {
		return err
	}
	if to.GPU != nil && s.isLarge() {
		var pinning sync.WaitGroup
		defer pinning.Wait()
		pinning.Go(func() { pinStaging(to.GPU) })
	}
	plan, byName, err := s.plan(ctx, to, opts)
	if err != nil {
		return err
	}
	run := load.Run{Files: s.model.Files, To: to, OnProgress: opts.OnProgress}
	if s.model.SaveID == "" { // else the files' marks have shown that they belong together
		run.Confirm = func(ctx context.Context) error { return s.confirm(ctx, opts.Verify) }
	}
	if opts.OnDamage != nil {
		run.OnDamage = func(e *tensor.Entry, err error) error { return opts.OnDamage(copyOf(e.Info), err) }
	}
	return execute(plan, run, byName)
}
