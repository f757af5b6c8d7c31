package tensor

// A DType is how a tensor's elements are stored, such as "BF16" or "Q4_K".
type DType string

// The types that are not quantized, by their names in safetensors.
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

// PyTorch's complex types that safetensors lacks.
const (
	C32  DType = "C32"
	C128 DType = "C128"
)

// Bits returns the size of one element. It is 0 for a type that safetensors lacks, such as a quantized one.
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

// otherTypes has those that safetensors lacks. Most are the block types of ggml.
var otherTypes = map[DType]struct{ elements, bytes int64 }{
	C32: {1, 4}, C128: {1, 16},

	"Q4_0": {32, 18}, "Q4_1": {32, 20}, "Q5_0": {32, 22}, "Q5_1": {32, 24},
	"Q8_0": {32, 34}, "Q8_1": {32, 36}, "Q1_0": {128, 18}, "Q2_0": {64, 18},

	"Q2_K": {256, 84}, "Q3_K": {256, 110}, "Q4_K": {256, 144},
	"Q5_K": {256, 176}, "Q6_K": {256, 210}, "Q8_K": {256, 292},

	"IQ1_S": {256, 50}, "IQ1_M": {256, 56},
	"IQ2_XXS": {256, 66}, "IQ2_XS": {256, 74}, "IQ2_S": {256, 82},
	"IQ3_XXS": {256, 98}, "IQ3_S": {256, 110},
	"IQ4_NL": {32, 18}, "IQ4_XS": {256, 136},

	"TQ1_0": {256, 54}, "TQ2_0": {256, 66}, "MXFP4": {32, 17}, "NVFP4": {64, 36},
}

// Block returns the fewest elements that are stored in whole bytes, and the number of those bytes: 1 and 2 for BF16, 2 and 1
// for F4, 256 and 144 for Q4_K. An unknown type gives zeros.
func (d DType) Block() (elements, bytes int64) {
	bits := int64(d.Bits())
	if bits == 0 {
		return otherTypes[d].elements, otherTypes[d].bytes
	}
	for elements = 1; elements*bits%8 != 0; {
		elements++
	}
	return elements, elements * bits / 8
}
