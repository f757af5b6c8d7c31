// Package tensor has the types that formats, the loader and the save path share. Package gds/weights exports those that
// users see.
package tensor

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/core/digest"
	"github.com/penstock-go/penstock/internal/target"
)

var (
	// ErrFormat matches every error that says what is wrong with the content of a model's files.
	ErrFormat = errors.New("not a valid model")
	// ErrChecksum matches the error of bytes that differ from their checksum.
	ErrChecksum = digest.ErrMismatch
)

// Info describes a tensor. Its elements are little-endian, in row-major order.
type Info struct {
	Name  string
	DType DType
	Shape []int64 // outermost dimension first; empty for a scalar
}

// Size returns the tensor's length in bytes, or 0 if its type and shape are not valid together.
func (i Info) Size() int64 {
	n, _ := ByteSize(i.DType, i.Shape)
	return n
}

// Data is where a tensor's bytes are: on a GPU or on the host.
type Data struct {
	GPU  *gds.Buffer
	Host []byte
	// Strides, for memory that a load fills, is the distance in elements from one index of each dimension to the next, as
	// in PyTorch. Nil means packed. The load leaves the gaps untouched.
	Strides []int64
}

// A Tensor is a description and its bytes.
type Tensor struct {
	Info
	Data
}

// Memory returns the bytes of d, whatever its strides.
func Memory(d Data) target.Data { return target.Data{GPU: d.GPU, Host: d.Host} }

// Packed returns memory as the Data of a tensor without gaps.
func Packed(memory target.Data) Data { return Data{GPU: memory.GPU, Host: memory.Host} }

var errOverflow = errors.New("the size of its shape overflows")

// ByteSize returns the length of a packed tensor, or says why there can be none of that type and shape.
func ByteSize(dtype DType, shape []int64) (int64, error) {
	blockElements, blockBytes := dtype.Block()
	if blockElements == 0 {
		return 0, fmt.Errorf("unknown dtype %q", Clip(string(dtype)))
	}
	if i := slices.IndexFunc(shape, func(n int64) bool { return n < 0 }); i >= 0 {
		return 0, fmt.Errorf("its shape has the negative dimension %d", shape[i])
	}
	elements := int64(1)
	for _, n := range shape {
		var fits bool
		if elements, fits = multiply(elements, n); !fits {
			return 0, errOverflow
		}
	}
	if elements%blockElements != 0 {
		return 0, fmt.Errorf("its %d elements do not make whole bytes: %s stores them in blocks of %d", elements, dtype, blockElements)
	}
	size, fits := multiply(elements/blockElements, blockBytes)
	if !fits {
		return 0, errOverflow
	}
	return size, nil
}

func multiply(a, b int64) (product int64, fits bool) {
	high, low := bits.Mul64(uint64(a), uint64(b))
	return int64(low), high == 0 && low <= math.MaxInt64
}

// Clip shortens a name for a message, since a damaged file can have one of any length.
func Clip(s string) string {
	if len(s) > 200 {
		return s[:200] + "..."
	}
	return s
}
