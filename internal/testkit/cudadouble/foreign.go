package cudadouble

import (
	"fmt"

	"github.com/penstock-go/penstock/csrc/cuda"
)

// PieceSize is the size of each piece of [MapVirtual], which is the granularity of real GPUs.
const PieceSize = 2 << 20

var openForeign = opener(func() (string, error) { return build("foreign", "libforeign.so") })

func foreign(ctx cuda.Context, name string, words []int64) (err error) {
	if err := ctx.Do(func() { err = callForeign(name, words) }); err != nil {
		return err
	}
	return err
}

func callForeign(name string, words []int64) error {
	lib, err := openForeign()
	if err != nil {
		return err
	}
	code, err := lib.Call(name, asBytes(words))
	if code != 0 {
		return fmt.Errorf("%s: %w", name, cuda.Result(code))
	}
	return err
}

// Current is the calling thread's context. Lock the thread first. It works with the real driver too.
func Current() (cuda.ContextHandle, error) {
	words := []int64{0}
	err := callForeign("foreign_current", words)
	return cuda.ContextHandle(words[0]), err
}

// Fill queues the filling of n bytes, in the place of a kernel. It works with the real driver too.
func Fill(ctx cuda.Context, ptr cuda.DevicePtr, value byte, n int64, s cuda.Stream) error {
	return foreign(ctx, "foreign_fill", []int64{int64(s), int64(ptr), n, int64(value)})
}

// AllocPool takes memory from the stream-ordered pool, as cudaMallocAsync does. Free it with ctx.
// It works with the real driver too.
func AllocPool(ctx cuda.Context, n int64) (cuda.DevicePtr, error) {
	words := []int64{0, n}
	err := foreign(ctx, "foreign_pool", words)
	return cuda.DevicePtr(words[0]), err
}

// MapVirtual reserves a piece of addresses for each flag, at most 64, and puts memory behind those
// that are true. It works with the real driver too.
func MapVirtual(ctx cuda.Context, mapped ...bool) (base cuda.DevicePtr, unmap func() error, err error) {
	words := []int64{0, int64(len(mapped)), 0, int64(ctx.Device())}
	for i, m := range mapped {
		if m {
			words[2] |= 1 << i
		}
	}
	if err := foreign(ctx, "foreign_map", words); err != nil {
		return 0, nil, err
	}
	return cuda.DevicePtr(words[0]), func() error { return foreign(ctx, "foreign_unmap", words) }, nil
}
