package gguf

import (
	"cmp"
	"context"
	"io/fs"
	"iter"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/storage"
)

// A Handle moves tensors to and from its kind of memory.
type Handle interface{ *gds.Handle | *aio.Handle }

// These are the types of package weights, which documents them.
//
//nolint:revive // one comment serves them all
type (
	DType       = weights.DType
	Info        = weights.Info
	Data        = weights.Data
	Tensor      = weights.Tensor
	OwnedTensor = weights.OwnedTensor
	Model       = weights.Model
	Contents    = weights.Contents
	Entry       = weights.Entry
	Conflict    = weights.Conflict
	LoadOptions = weights.LoadOptions
	Part        = weights.Part
	Slice       = weights.Slice
)

// ErrFormat is [weights.ErrFormat].
var ErrFormat = weights.ErrFormat

// Shard is [weights.Shard].
func Shard(dim, rank, world int) func(Info) (*Slice, error) { return weights.Shard(dim, rank, world) }

// Load is [weights.Load] for a model in this format.
func Load[H Handle](ctx context.Context, h H, path string, opts *LoadOptions) (*Model, error) {
	return weights.Load(ctx, any(h).(weights.Handle), path, inFormat(opts, nil))
}

// LoadFS is [Load] for a model in fsys, as [weights.LoadOptions.FS] takes it.
func LoadFS[H Handle](ctx context.Context, h H, fsys fs.FS, name string, opts *LoadOptions) (*Model, error) {
	return Load(ctx, h, name, inFormat(opts, storage.Required(fsys)))
}

// Tensors is [weights.Tensors] for a model in this format.
func Tensors[H Handle](ctx context.Context, h H, path string, opts *LoadOptions) iter.Seq2[*OwnedTensor, error] {
	return weights.Tensors(ctx, any(h).(weights.Handle), path, inFormat(opts, nil))
}

// TensorsFS is [Tensors] for a model in fsys.
func TensorsFS[H Handle](ctx context.Context, h H, fsys fs.FS, name string, opts *LoadOptions) iter.Seq2[*OwnedTensor, error] {
	return Tensors(ctx, h, name, inFormat(opts, storage.Required(fsys)))
}

// Inspect is [weights.Inspect] for a model in this format.
func Inspect(path string) (*Contents, error) {
	return weights.Inspect(context.Background(), path, inFormat(nil, nil))
}

// InspectFS is [Inspect] for a model in fsys. It ends early with ctx.
func InspectFS(ctx context.Context, fsys fs.FS, name string) (*Contents, error) {
	return weights.Inspect(ctx, name, inFormat(nil, storage.Required(fsys)))
}

// inFormat returns a copy of opts that accepts only this format, and looks in fsys if that is set.
func inFormat(opts *LoadOptions, fsys fs.FS) *LoadOptions {
	own := *cmp.Or(opts, &LoadOptions{})
	own.Format = weights.GGUF
	if fsys != nil {
		own.FS = fsys
	}
	return &own
}
