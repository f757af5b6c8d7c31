package safetensors

import (
	"errors"
	"fmt"
	"math/bits"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/weights"
)

// A Handle moves tensors to and from its kind of memory.
type Handle interface{ *gds.Handle | *aio.Handle }

// A DType is the type of a tensor's elements, by its name in the format.
type DType string

// The element types of the format.
const (
	F4         DType = "F4"
	F6E2M3     DType = "F6_E2M3"
	F6E3M2     DType = "F6_E3M2"
	Bool       DType = "BOOL"
	U8         DType = "U8"
	I8         DType = "I8"
	F8E5M2     DType = "F8_E5M2"
	F8E4M3     DType = "F8_E4M3"
	F8E8M0     DType = "F8_E8M0"
	F8E4M3FNUZ DType = "F8_E4M3FNUZ"
	F8E5M2FNUZ DType = "F8_E5M2FNUZ"
	I16        DType = "I16"
	U16        DType = "U16"
	F16        DType = "F16"
	BF16       DType = "BF16"
	I32        DType = "I32"
	U32        DType = "U32"
	F32        DType = "F32"
	C64        DType = "C64"
	F64        DType = "F64"
	I64        DType = "I64"
	U64        DType = "U64"
)

// Bits returns the size of one element, or 0 if the type is unknown.
func (d DType) Bits() int {
	switch d {
	case F4:
		return 4
	case F6E2M3, F6E3M2:
		return 6
	case Bool, U8, I8, F8E5M2, F8E4M3, F8E8M0, F8E4M3FNUZ, F8E5M2FNUZ:
		return 8
	case I16, U16, F16, BF16:
		return 16
	case I32, U32, F32:
		return 32
	case C64, F64, I64, U64:
		return 64
	}
	return 0
}

// block returns the fewest elements that make whole bytes.
func (d DType) block() weights.Block {
	elems := int64(1)
	for elems*int64(d.Bits())%8 != 0 {
		elems++
	}
	return weights.Block{Elems: elems, Bytes: elems * int64(d.Bits()) / 8}
}

// Info describes a tensor. Its elements are little-endian, in row-major order.
type Info struct {
	Name  string
	DType DType
	Shape []int64 // empty for a scalar
}

// Size returns the tensor's length in bytes, or 0 if its type and shape are not valid together.
func (i Info) Size() int64 {
	n, _ := byteSize(i.DType, i.Shape)
	return n
}

// Data is where a tensor's bytes are: in one of the two.
type Data struct {
	GPU  *gds.Buffer
	Host []byte
}

func (d Data) len() int64 { return target.Data(d).Len() }

// A Tensor is a description and its bytes.
type Tensor struct {
	Info
	Data
}

var errPartialByte = errors.New("its bits do not make whole bytes")

func byteSize(dtype DType, shape []int64) (int64, error) {
	if dtype.Bits() == 0 {
		return 0, fmt.Errorf("unknown dtype %q", clip(string(dtype)))
	}
	total := uint64(1)
	for i := range len(shape) + 1 {
		factor := int64(dtype.Bits())
		if i < len(shape) {
			factor = shape[i]
		}
		var high uint64
		if factor < 0 {
			return 0, fmt.Errorf("its shape has the negative dimension %d", factor)
		} else if high, total = bits.Mul64(total, uint64(factor)); high != 0 {
			return 0, errors.New("the size of its shape overflows")
		}
	}
	if total%8 != 0 {
		return 0, errPartialByte
	}
	return int64(total / 8), nil
}

func clip(s string) string { return weights.Clip(s) }
