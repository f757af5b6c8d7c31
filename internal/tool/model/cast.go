package model

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"math"

	"github.com/x448/float16"

	"github.com/penstock-go/penstock/gds/weights"
)

// CastTypes are the types among which an export converts.
var CastTypes = []weights.DType{weights.F32, weights.F16, weights.BF16}

// castStep is how many elements are converted at a time. As float32 they fit in a core's own cache.
const castStep = 2048

// cast converts the elements in src, and rounds to the nearest, with ties to even, as PyTorch does. It fails for a finite
// value that would become infinite.
func cast(dst, src []byte, to, from weights.DType) error {
	var step [castStep]float32
	toBytes, fromBytes := to.Bits()/8, from.Bits()/8
	for len(src) > 0 {
		values := step[:min(len(src)/fromBytes, castStep)]
		decode(values, src, from)
		if i := encode(dst, values, to); i >= 0 {
			return fmt.Errorf("its value %g would be infinite as %s: %w", values[i], to, fs.ErrInvalid)
		}
		dst, src = dst[len(values)*toBytes:], src[len(values)*fromBytes:]
	}
	return nil
}

func decode(values []float32, src []byte, from weights.DType) {
	switch from {
	case weights.F16:
		for i := range values {
			values[i] = float16.Frombits(binary.LittleEndian.Uint16(src[2*i:])).Float32()
		}
	case weights.BF16:
		for i := range values {
			values[i] = math.Float32frombits(uint32(binary.LittleEndian.Uint16(src[2*i:])) << 16)
		}
	default:
		for i := range values {
			values[i] = math.Float32frombits(binary.LittleEndian.Uint32(src[4*i:]))
		}
	}
}

// encode returns the index of the first value that overflows, or -1.
func encode(dst []byte, values []float32, to weights.DType) int {
	const magnitude, infinity = 1<<31 - 1, 0x7f800000 // of a float32's bits
	switch to {
	case weights.F16:
		for i, v := range values {
			half := float16.Fromfloat32(v)
			if half.IsInf(0) && math.Float32bits(v)&magnitude != infinity {
				return i
			}
			binary.LittleEndian.PutUint16(dst[2*i:], half.Bits())
		}
	case weights.BF16:
		const firstOverflow, nan = 0x7f7f8000, 0x7fc00000
		for i, v := range values {
			bits := math.Float32bits(v)
			if size := bits & magnitude; size > infinity {
				bits = nan // rounding its payload could make it a number
			} else if size >= firstOverflow && size < infinity {
				return i
			}
			binary.LittleEndian.PutUint16(dst[2*i:], uint16((bits+0x7fff+bits>>16&1)>>16))
		}
	default:
		for i, v := range values {
			binary.LittleEndian.PutUint32(dst[4*i:], math.Float32bits(v))
		}
	}
	return -1
}
