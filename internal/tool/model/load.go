package model

import (
	"context"
	"fmt"
	"iter"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/gguf"
	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/weights"
)

// Options are those of the formats' LoadOptions that the command uses. Any may be zero.
type Options struct {
	Slice          func(Info) (*weights.Slice, error)
	OnProgress     func(done, total int64)
	ReadAheadBytes int64
	Verify         weights.Verify
	// OnDamage is told of a tensor that differs from its checksums, and the load goes on.
	OnDamage func(tensor string, err error)
	// OnUnverified is told, for each tensor of a loop, how many of its bytes were compared with no checksum.
	OnUnverified func(bytes int64)

	filter func(Info) bool
	parts  func(Info) ([]weights.Part, error) // which set only Name and More
}

func (m Model) safetensorsOptions(o Options) *safetensors.LoadOptions {
	opts := &safetensors.LoadOptions{Variant: m.Variant, OnProgress: o.OnProgress, ReadAheadBytes: o.ReadAheadBytes}
	if o.Slice != nil {
		opts.Slice = func(t safetensors.Info) (*safetensors.Slice, error) {
			s, err := o.Slice(ofSafetensors(t))
			return (*safetensors.Slice)(s), err
		}
	}
	if o.parts != nil {
		opts.Filter = func(t safetensors.Info) bool { return o.filter(ofSafetensors(t)) }
		opts.Parts = func(t safetensors.Info) (theirs []safetensors.Part, _ error) {
			parts, err := o.parts(ofSafetensors(t))
			for _, p := range parts {
				theirs = append(theirs, safetensors.Part{Name: p.Name, More: slicesAs[safetensors.Slice](p.More)})
			}
			return theirs, err
		}
	}
	opts.Verify = safetensors.Verify(o.Verify)
	if o.OnDamage != nil {
		opts.OnDamage = func(t safetensors.Info, err error) error { o.OnDamage(t.Name, err); return nil }
	}
	return opts
}

func (m Model) ggufOptions(o Options) *gguf.LoadOptions {
	opts := &gguf.LoadOptions{Variant: m.Variant, OnProgress: o.OnProgress, ReadAheadBytes: o.ReadAheadBytes}
	if o.Slice != nil {
		opts.Slice = func(t gguf.Info) (*gguf.Slice, error) {
			s, err := o.Slice(ofGGUF(t))
			return (*gguf.Slice)(s), err
		}
	}
	if o.parts != nil {
		opts.Filter = func(t gguf.Info) bool { return o.filter(ofGGUF(t)) }
		opts.Parts = func(t gguf.Info) (theirs []gguf.Part, _ error) {
			parts, err := o.parts(ofGGUF(t))
			for _, p := range parts {
				theirs = append(theirs, gguf.Part{Name: p.Name, More: slicesAs[gguf.Slice](p.More)})
			}
			return theirs, err
		}
	}
	return opts
}

func slicesAs[Slice safetensors.Slice | gguf.Slice](all []weights.Slice) (theirs []Slice) {
	for _, s := range all {
		theirs = append(theirs, Slice(s))
	}
	return theirs
}

// A Tensor is a description and its bytes.
type Tensor struct {
	Info
	Data target.Data
}

// Loaded is a model in memory.
type Loaded struct {
	Tensors    []Tensor
	Route      gds.Route
	Unverified int64
	Free       func() error
}

// Load is the format's LoadFS.
func (m Model) Load(ctx context.Context, to target.Target, o Options) (*Loaded, error) {
	if to.GPU != nil {
		return load(ctx, to.GPU, m, o)
	}
	return load(ctx, to.Host, m, o)
}

func load[H target.Handle](ctx context.Context, h H, m Model, o Options) (*Loaded, error) {
	if m.Format == weights.GGUF {
		return loadGGUF(ctx, h, m, o)
	}
	got, err := safetensors.LoadFS(ctx, h, m.fsys(), m.Name, m.safetensorsOptions(o))
	if err != nil {
		return nil, err
	}
	loaded := &Loaded{Tensors: make([]Tensor, len(got.Tensors)), Route: got.Route, Unverified: got.Unverified, Free: got.Free}
	for i, t := range got.Tensors {
		loaded.Tensors[i] = Tensor{ofSafetensors(t.Info), target.Data(t.Data)}
	}
	return loaded, nil
}

func loadGGUF[H target.Handle](ctx context.Context, h H, m Model, o Options) (*Loaded, error) {
	if o.Verify == weights.VerifyAll {
		return nil, fmt.Errorf("%s cannot be verified: GGUF has no checksums", m.Name)
	}
	got, err := gguf.LoadFS(ctx, h, m.fsys(), m.Name, m.ggufOptions(o))
	if err != nil {
		return nil, err
	}
	loaded := &Loaded{Tensors: make([]Tensor, len(got.Tensors)), Route: got.Route, Free: got.Free}
	for i, t := range got.Tensors {
		loaded.Tensors[i] = Tensor{ofGGUF(t.Info), target.Data(t.Data)}
		loaded.Unverified += loaded.Tensors[i].Bytes
	}
	return loaded, nil
}

// An OwnedTensor keeps its memory until Free.
type OwnedTensor struct {
	Tensor
	Free func() error
}

// Tensors is the format's TensorsFS.
func (m Model) Tensors(ctx context.Context, to target.Target, o Options) iter.Seq2[OwnedTensor, error] {
	if to.GPU != nil {
		return tensors(ctx, to.GPU, m, o)
	}
	return tensors(ctx, to.Host, m, o)
}

func tensors[H target.Handle](ctx context.Context, h H, m Model, o Options) iter.Seq2[OwnedTensor, error] {
	if o.OnUnverified == nil {
		o.OnUnverified = func(int64) {}
	}
	if m.Format == weights.GGUF {
		return converted(gguf.TensorsFS(ctx, h, m.fsys(), m.Name, m.ggufOptions(o)), func(t *gguf.OwnedTensor) OwnedTensor {
			o.OnUnverified(t.Size())
			return OwnedTensor{Tensor{ofGGUF(t.Info), target.Data(t.Data)}, t.Free}
		})
	}
	return converted(safetensors.TensorsFS(ctx, h, m.fsys(), m.Name, m.safetensorsOptions(o)), func(t *safetensors.OwnedTensor) OwnedTensor {
		o.OnUnverified(t.Unverified)
		return OwnedTensor{Tensor{ofSafetensors(t.Info), target.Data(t.Data)}, t.Free}
	})
}

func converted[T any](all iter.Seq2[T, error], convert func(T) OwnedTensor) iter.Seq2[OwnedTensor, error] {
	return func(yield func(OwnedTensor, error) bool) {
		for t, err := range all {
			var owned OwnedTensor
			if err == nil {
				owned = convert(t)
			}
			if !yield(owned, err) {
				return
			}
		}
	}
}
