package model

import (
	"context"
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
}

func (m Model) safetensorsOptions(o Options) *safetensors.LoadOptions {
	opts := &safetensors.LoadOptions{Variant: m.Variant, OnProgress: o.OnProgress, ReadAheadBytes: o.ReadAheadBytes}
	if o.Slice != nil {
		opts.Slice = func(t safetensors.Info) (*safetensors.Slice, error) {
			s, err := o.Slice(ofSafetensors(t))
			return (*safetensors.Slice)(s), err
		}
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
	return opts
}

// A Tensor is a description and its bytes.
type Tensor struct {
	Info
	Data target.Data
}

// Loaded is a model in memory.
type Loaded struct {
	Tensors []Tensor
	Route   gds.Route
	Free    func() error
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
	loaded := &Loaded{Tensors: make([]Tensor, len(got.Tensors)), Route: got.Route, Free: got.Free}
	for i, t := range got.Tensors {
		loaded.Tensors[i] = Tensor{ofSafetensors(t.Info), target.Data(t.Data)}
	}
	return loaded, nil
}

func loadGGUF[H target.Handle](ctx context.Context, h H, m Model, o Options) (*Loaded, error) {
	got, err := gguf.LoadFS(ctx, h, m.fsys(), m.Name, m.ggufOptions(o))
	if err != nil {
		return nil, err
	}
	loaded := &Loaded{Tensors: make([]Tensor, len(got.Tensors)), Route: got.Route, Free: got.Free}
	for i, t := range got.Tensors {
		loaded.Tensors[i] = Tensor{ofGGUF(t.Info), target.Data(t.Data)}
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
	if m.Format == weights.GGUF {
		return converted(gguf.TensorsFS(ctx, h, m.fsys(), m.Name, m.ggufOptions(o)), func(t *gguf.OwnedTensor) OwnedTensor {
			return OwnedTensor{Tensor{ofGGUF(t.Info), target.Data(t.Data)}, t.Free}
		})
	}
	return converted(safetensors.TensorsFS(ctx, h, m.fsys(), m.Name, m.safetensorsOptions(o)), func(t *safetensors.OwnedTensor) OwnedTensor {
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
