package safetensors

import (
	"context"
	"fmt"
	"io/fs"
	"iter"

	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/weights"
)

// An OwnedTensor is a tensor from [Tensors]. It keeps its memory until Free, beyond the loop and the handle.
type OwnedTensor struct {
	Tensor
	Unverified int64 // as in [Model]

	lease *weights.Lease
}

// Free gives the memory back, and a later tensor may be read into it at once: kernels that use it must have
// finished, and slices of Host no longer hold the tensor. Freeing GPU itself gives nothing back.
//
// While a request uses the GPU memory, Free fails with [syscall.EBUSY] and changes nothing. The caller's own
// memory is not affected. Any goroutine may call it.
func (t *OwnedTensor) Free() error {
	if err := t.lease.Free(); err != nil {
		return fmt.Errorf("safetensors: free tensor %q: %w", clip(t.Name), err)
	}
	return nil
}

// Tensors is [Load], one tensor at a time, in the order of [Contents]. It reads ahead while the loop's body
// runs, so a model that is larger than the free memory can be converted if each tensor is freed in turn.
// When memory is short it reads less far ahead, and fails only if the next tensor does not fit.
//
// An error comes with a nil tensor, and ends the loop. However the loop ends, the tensors that it was
// given are the caller's to free, and all others have been freed.
func Tensors[H Handle](ctx context.Context, h H, path string, opts *LoadOptions) iter.Seq2[*OwnedTensor, error] {
	return TensorsFS(ctx, h, weights.OS, path, opts)
}

// TensorsFS is [Tensors] for a model in fsys, as [LoadFS] takes it.
func TensorsFS[H Handle](ctx context.Context, h H, fsys fs.FS, name string, opts *LoadOptions) iter.Seq2[*OwnedTensor, error] {
	return func(yield func(*OwnedTensor, error) bool) {
		more := true
		err := withSource(ctx, h, fsys, name, opts, func(to target.Target, src *source) error {
			all := entries(src.entries())
			return weights.Each(ctx, to, src.forLoader(), opts.forLoader(all), func(t weights.Tensor, lease *weights.Lease) bool {
				more = yield(&OwnedTensor{all.tensor(t), t.Unverified, lease}, nil)
				return more
			})
		})
		if err != nil && more {
			yield(nil, err)
		}
	}
}
