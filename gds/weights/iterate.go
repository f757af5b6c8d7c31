package weights

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"iter"

	"github.com/penstock-go/penstock/internal/load"
	"github.com/penstock-go/penstock/internal/tensor"
)

// An OwnedTensor is a tensor from [Tensors]. It keeps its memory until Free, beyond the loop and the handle.
type OwnedTensor struct {
	Tensor
	Unverified int64 // as in [Model]

	lease *load.Lease
}

// Free gives the memory back, and a later tensor may be read into it at once: kernels that use it must have
// finished, and slices of Host no longer hold the tensor. Freeing GPU itself gives nothing back.
//
// While a request uses the GPU memory, Free fails with [syscall.EBUSY] and changes nothing. The caller's own
// memory is not affected. Any goroutine may call it.
func (t *OwnedTensor) Free() error {
	if err := t.lease.Free(); err != nil {
		return fmt.Errorf("weights: free tensor %q: %w", tensor.Clip(t.Name), err)
	}
	return nil
}

// Tensors is [Load], one tensor at a time, in the order of [Contents]. It reads ahead while the loop's body
// runs, so a model that is larger than the free memory can be converted if each tensor is freed in turn.
// When memory is short it reads less far ahead, and fails only if the next tensor does not fit.
//
// An error comes with a nil tensor, and ends the loop. However the loop ends, the tensors that it was
// given are the caller's to free, and all others have been freed.
func Tensors(ctx context.Context, h Handle, address string, opts *LoadOptions) iter.Seq2[*OwnedTensor, error] {
	return endingWithError(func(yield func(*OwnedTensor) bool) error {
		return withSource(ctx, h, address, opts, func(src *Source) error { return src.each(ctx, h, opts, yield) })
	})
}

// Tensors is the function [Tensors] for a model that is open.
func (s *Source) Tensors(ctx context.Context, h Handle, opts *LoadOptions) iter.Seq2[*OwnedTensor, error] {
	return endingWithError(func(yield func(*OwnedTensor) bool) error { return s.each(ctx, h, opts, yield) })
}

func (s *Source) each(ctx context.Context, h Handle, opts *LoadOptions, yield func(*OwnedTensor) bool) error {
	opts = cmp.Or(opts, &LoadOptions{})
	return s.run(ctx, h, opts, func(plan *load.Plan, run load.Run, _ map[string]int) error {
		if opts.OnTensor != nil {
			return fmt.Errorf("OnTensor is for Load, and the loop gets each tensor: %w", fs.ErrInvalid)
		}
		return plan.Each(ctx, run, opts.ReadAheadBytes, func(t load.Selected, lease *load.Lease) bool {
			return yield(&OwnedTensor{tensorOf(&t), t.Unverified, lease})
		})
	})
}

// endingWithError yields what each does, and then its error, unless the loop has ended by then.
func endingWithError(each func(yield func(*OwnedTensor) bool) error) iter.Seq2[*OwnedTensor, error] {
	return func(yield func(*OwnedTensor, error) bool) {
		more := true
		err := each(func(t *OwnedTensor) bool {
			more = yield(t, nil)
			return more
		})
		if err != nil && more {
			yield(nil, err)
		}
	}
}
