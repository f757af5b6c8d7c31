package gguf

import (
	"errors"
	"fmt"
	"slices"

	"github.com/penstock-go/penstock/internal/tensor"
)

// dtypes is by ggml's number. It has a gap where ggml has withdrawn a type.
var dtypes = [...]tensor.DType{
	0: "F32", 1: "F16", 2: "Q4_0", 3: "Q4_1", 6: "Q5_0", 7: "Q5_1", 8: "Q8_0",
	9: "Q8_1", 10: "Q2_K", 11: "Q3_K", 12: "Q4_K", 13: "Q5_K", 14: "Q6_K", 15: "Q8_K",
	16: "IQ2_XXS", 17: "IQ2_XS", 18: "IQ3_XXS", 19: "IQ1_S", 20: "IQ4_NL", 21: "IQ3_S", 22: "IQ2_S",
	23: "IQ4_XS", 24: "I8", 25: "I16", 26: "I32", 27: "I64", 28: "F64", 29: "IQ1_M",
	30: "BF16", 34: "TQ1_0", 35: "TQ2_0", 39: "MXFP4", 40: "NVFP4", 41: "Q1_0", 42: "Q2_0",
}

// DTypeOf returns the type that has ggml's number, or "".
func DTypeOf(number uint32) tensor.DType {
	if number >= uint32(len(dtypes)) {
		return ""
	}
	return dtypes[number]
}

func byteSize(number uint32, shape []int64) (int64, error) {
	dtype := DTypeOf(number)
	blockElements, _ := dtype.Block()
	row := int64(1)
	if len(shape) > 0 {
		row = shape[len(shape)-1]
	}
	switch {
	case number >= uint32(len(dtypes)):
		return 0, fmt.Errorf("its type, %d, is unknown: it is newer than this reader, or comes from a fork of ggml", number)
	case number == ollamaMXFP4:
		return 0, fmt.Errorf("its type, %d, is not in ggml. The file may be one of Ollama's first gpt-oss files, which use that number for MXFP4 in "+
			"a layout of their own. Get a GGUF file of the model that llama.cpp loads", number)
	case dtype == "":
		return 0, fmt.Errorf("its type, %d, is unknown: ggml has withdrawn it, and a fork may use the number for a type of its own. "+
			"Get a file of the model that today's llama.cpp loads, or quantize it again", number)
	case slices.ContainsFunc(shape, func(n int64) bool { return n < 0 }):
		return 0, errors.New("it has a dimension that is not from 0 to 2^63-1")
	case row%blockElements != 0:
		return 0, fmt.Errorf("its rows of %d elements are not whole blocks of %s, which hold %d", row, dtype, blockElements)
	}
	return tensor.ByteSize(dtype, shape)
}

// ollamaMXFP4 is a number that ggml has withdrawn, and that Ollama then gave to MXFP4.
const ollamaMXFP4 = 4
