package weights

import (
	"github.com/penstock-go/penstock/internal/core/track"
	"github.com/penstock-go/penstock/internal/tensor"
)

// A Handle is a [*gds.Handle], which loads to its GPU, or an [*aio.Handle], which loads to host memory.
type Handle interface{ track.Handle }

// A DType is how a tensor's elements are stored, by its name in safetensors or ggml: "BF16", "Q4_K". Package gguf has
// constants for the quantized ones. It has two methods:
//
//	Bits() int                      // of one element; 0 if safetensors lacks the type, as it does the quantized ones
//	Block() (elements, bytes int64) // the fewest elements that take whole bytes; zeros if it is unknown
type DType = tensor.DType

// The types that are not quantized.
const (
	F4         = tensor.F4
	F6E2M3     = tensor.F6E2M3
	F6E3M2     = tensor.F6E3M2
	Bool       = tensor.Bool
	U8         = tensor.U8
	I8         = tensor.I8
	F8E5M2     = tensor.F8E5M2
	F8E4M3     = tensor.F8E4M3
	F8E8M0     = tensor.F8E8M0
	F8E4M3FNUZ = tensor.F8E4M3FNUZ
	F8E5M2FNUZ = tensor.F8E5M2FNUZ
	I16        = tensor.I16
	U16        = tensor.U16
	F16        = tensor.F16
	BF16       = tensor.BF16
	I32        = tensor.I32
	U32        = tensor.U32
	F32        = tensor.F32
	C64        = tensor.C64
	F64        = tensor.F64
	I64        = tensor.I64
	U64        = tensor.U64
	C32        = tensor.C32  // only in PyTorch's files
	C128       = tensor.C128 // likewise
)

// Info describes a tensor, whose elements are little-endian and in row-major order. Its method Size returns the length
// in bytes.
//
//	Name  string
//	DType DType
//	Shape []int64 // outermost dimension first; empty for a scalar
type Info = tensor.Info

// Data is where a tensor's bytes are. One of the first two fields is set.
//
//	GPU     *gds.Buffer
//	Host    []byte
//	Strides []int64 // nil for packed memory
//
// With Strides, a load fills a part of a larger tensor, such as a fused or padded parameter, and leaves the rest
// untouched. They count elements, as in PyTorch, and must keep the elements in row-major order. GPU or Host then begins at
// the first element to fill.
type Data = tensor.Data

// A Tensor embeds an [Info] and a [Data].
type Tensor = tensor.Tensor

// A Slice is the indices from Start up to End, which is not included, along one dimension of a tensor. Along the last
// dimension of a quantized tensor, it must begin and end between blocks.
//
//	Dim        int
//	Start, End int64
type Slice = tensor.Slice

// Shard returns a function for [LoadOptions.Slice] that gives one rank of world its part of each tensor along dim, which
// counts from the last dimension if it is negative.
//
// A dimension that does not divide is split as torch.tensor_split does it: the first ranks get one index more, and a rank
// may get none. A tensor that has no such dimension is loaded whole by every rank.
func Shard(dim, rank, world int) func(Info) (*Slice, error) {
	return func(t Info) (*Slice, error) { return tensor.Shard(t.Shape, dim, rank, world) }
}

var (
	// ErrFormat matches every error that says what is wrong with the content of a file or an index.
	ErrFormat = tensor.ErrFormat
	// ErrChecksum matches the error of a tensor or a header that differs from its checksum.
	ErrChecksum = tensor.ErrChecksum
)
