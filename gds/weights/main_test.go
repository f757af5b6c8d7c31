//go:build linux

package weights_test

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/handles"
)

var check = testkit.Check

// eachHandle runs a test on the host, through staging, and through cuFile.
func eachHandle(t *testing.T, test func(*testing.T, weights.Handle)) {
	t.Run("host", func(t *testing.T) { test(t, handles.Host(t)) })
	for _, mode := range []gds.Mode{gds.ModeStaged, gds.ModeCuFile} {
		t.Run(mode.String(), func(t *testing.T) { test(t, handles.GPU(t, mode)) })
	}
}

func random(seed uint64, name string, shape ...int64) weights.Tensor {
	info := weights.Info{Name: name, DType: weights.U8, Shape: shape}
	return weights.Tensor{Info: info, Data: weights.Data{Host: testkit.Random(seed, int(info.Size()))}}
}

// saved returns a file with checksums.
func saved(t *testing.T, tensors ...weights.Tensor) string {
	name := filepath.Join(t.TempDir(), "model.safetensors")
	check(t, safetensors.Save(t.Context(), handles.Host(t), name, tensors, nil))
	return name
}

// place copies data to the handle's kind of memory.
func place(t *testing.T, h weights.Handle, data []byte) weights.Data {
	gpu, ok := h.(*gds.Handle)
	if !ok {
		return weights.Data{Host: slices.Clone(data)}
	}
	b, err := gpu.Alloc(int64(len(data)))
	check(t, err)
	t.Cleanup(func() { check(t, b.Free()) })
	check(t, b.CopyFrom(data))
	return weights.Data{GPU: b}
}

func bytesOf(t *testing.T, d weights.Data) []byte {
	if d.GPU == nil {
		return d.Host
	}
	data := make([]byte, d.GPU.Len())
	check(t, d.GPU.CopyTo(data))
	return data
}

// indices returns the place of each element of a box, in row-major order, in memory with those strides.
func indices(cuts []weights.Slice, strides []int64) []int64 {
	all := []int64{0}
	for _, cut := range cuts {
		next := make([]int64, 0, int64(len(all))*(cut.End-cut.Start))
		for _, outer := range all {
			for i := cut.Start; i < cut.End; i++ {
				next = append(next, outer+i*strides[cut.Dim])
			}
		}
		all = next
	}
	return all
}

func only(part weights.Part) *weights.LoadOptions {
	return &weights.LoadOptions{Parts: func(weights.Info) ([]weights.Part, error) { return []weights.Part{part}, nil }}
}
