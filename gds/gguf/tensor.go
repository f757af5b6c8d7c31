package gguf

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
)

// A Handle moves tensors to its kind of memory.
type Handle interface{ *gds.Handle | *aio.Handle }

// A Type is how a tensor's elements are stored. Its value is ggml's number for it.
type Type uint32

// The tensor types, by ggml's names. A name such as Q4_K_M is a mix of them, not a type.
//
//nolint:revive // without its underscore, Q4_0 would read as Q40
const (
	F32     Type = 0
	F16     Type = 1
	Q4_0    Type = 2
	Q4_1    Type = 3
	Q5_0    Type = 6
	Q5_1    Type = 7
	Q8_0    Type = 8
	Q8_1    Type = 9
	Q2_K    Type = 10
	Q3_K    Type = 11
	Q4_K    Type = 12
	Q5_K    Type = 13
	Q6_K    Type = 14
	Q8_K    Type = 15
	IQ2_XXS Type = 16
	IQ2_XS  Type = 17
	IQ3_XXS Type = 18
	IQ1_S   Type = 19
	IQ4_NL  Type = 20
	IQ3_S   Type = 21
	IQ2_S   Type = 22
	IQ4_XS  Type = 23
	I8      Type = 24
	I16     Type = 25
	I32     Type = 26
	I64     Type = 27
	F64     Type = 28
	IQ1_M   Type = 29
	BF16    Type = 30
	TQ1_0   Type = 34
	TQ2_0   Type = 35
	MXFP4   Type = 39
	NVFP4   Type = 40
	Q1_0    Type = 41
	Q2_0    Type = 42
)

// layouts has a gap where ggml has withdrawn a type.
var layouts = [...]struct {
	name         string
	elems, bytes int64
}{
	F32: {"F32", 1, 4}, F16: {"F16", 1, 2}, BF16: {"BF16", 1, 2}, F64: {"F64", 1, 8},
	I8: {"I8", 1, 1}, I16: {"I16", 1, 2}, I32: {"I32", 1, 4}, I64: {"I64", 1, 8},

	Q4_0: {"Q4_0", 32, 18}, Q4_1: {"Q4_1", 32, 20}, Q5_0: {"Q5_0", 32, 22}, Q5_1: {"Q5_1", 32, 24},
	Q8_0: {"Q8_0", 32, 34}, Q8_1: {"Q8_1", 32, 36}, Q1_0: {"Q1_0", 128, 18}, Q2_0: {"Q2_0", 64, 18},

	Q2_K: {"Q2_K", 256, 84}, Q3_K: {"Q3_K", 256, 110}, Q4_K: {"Q4_K", 256, 144},
	Q5_K: {"Q5_K", 256, 176}, Q6_K: {"Q6_K", 256, 210}, Q8_K: {"Q8_K", 256, 292},

	IQ1_S: {"IQ1_S", 256, 50}, IQ1_M: {"IQ1_M", 256, 56},
	IQ2_XXS: {"IQ2_XXS", 256, 66}, IQ2_XS: {"IQ2_XS", 256, 74}, IQ2_S: {"IQ2_S", 256, 82},
	IQ3_XXS: {"IQ3_XXS", 256, 98}, IQ3_S: {"IQ3_S", 256, 110},
	IQ4_NL: {"IQ4_NL", 32, 18}, IQ4_XS: {"IQ4_XS", 256, 136},

	TQ1_0: {"TQ1_0", 256, 54}, TQ2_0: {"TQ2_0", 256, 66}, MXFP4: {"MXFP4", 32, 17}, NVFP4: {"NVFP4", 64, 36},
}

func (t Type) known() bool { return t < Type(len(layouts)) && layouts[t].elems > 0 }

// String returns ggml's name, in capitals.
func (t Type) String() string {
	if !t.known() {
		return fmt.Sprintf("Type(%d)", uint32(t))
	}
	return layouts[t].name
}

// Block returns how many elements of a row are stored together, and in how many bytes. A type that is not
// quantized has blocks of one element. An unknown type gives zeros.
func (t Type) Block() (elements, bytes int64) {
	if !t.known() {
		return 0, 0
	}
	return layouts[t].elems, layouts[t].bytes
}

// Info describes a tensor.
type Info struct {
	Name string
	Type Type
	// Shape counts elements, outermost dimension first, as in safetensors and PyTorch. The file and ggml
	// have the reverse order. It is empty for a scalar.
	Shape []int64
}

// Size returns the tensor's length in bytes, or 0 if its type and shape are not valid together.
func (i Info) Size() int64 {
	n, _ := byteSize(i.Type, i.Shape)
	return n
}

// Data is where a tensor's bytes are: in one of the two.
type Data struct {
	GPU  *gds.Buffer
	Host []byte
}

// A Tensor is a description and its bytes, which are as in the file: nothing is dequantized.
type Tensor struct {
	Info
	Data
}

var errOverflow = errors.New("the size of its shape overflows")

func byteSize(t Type, shape []int64) (int64, error) {
	blockElems, blockBytes := t.Block()
	row := int64(1)
	if len(shape) > 0 {
		row = shape[len(shape)-1]
	}
	switch {
	case t >= Type(len(layouts)):
		return 0, fmt.Errorf("its type, %d, is unknown: it is newer than this reader, or comes from a fork of ggml", uint32(t))
	case !t.known():
		return 0, fmt.Errorf("its type, %d, is unknown: ggml has withdrawn it. Quantize the model again", uint32(t))
	case slices.ContainsFunc(shape, func(n int64) bool { return n < 0 }):
		return 0, errors.New("it has a dimension that is not from 0 to 2^63-1")
	case row%blockElems != 0:
		return 0, fmt.Errorf("its rows of %d elements are not whole blocks of %s, which hold %d", row, t, blockElems)
	case slices.Contains(shape, 0):
		return 0, nil
	}
	elems, fits := int64(1), true
	for i := 0; i < len(shape) && fits; i++ {
		elems, fits = multiply(elems, shape[i])
	}
	if !fits {
		return 0, errOverflow
	}
	size, fits := multiply(elems/blockElems, blockBytes)
	if !fits {
		return 0, errOverflow
	}
	return size, nil
}

func multiply(a, b int64) (product int64, fits bool) {
	high, low := bits.Mul64(uint64(a), uint64(b))
	return int64(low), high == 0 && low <= math.MaxInt64
}
