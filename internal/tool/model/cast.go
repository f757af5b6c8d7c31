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
	if from == weights.F32 && to == weights.BF16 {
		done := roundToBF16(dst, src)
		dst, src = dst[2*done:], src[4*done:]
	}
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

// roundToBF16 is the usual conversion, of four values at a time. It stops before any that is huge or no number, and returns
// how many it has converted.
func roundToBF16(dst, src []byte) (done int) {
	const lanes, magnitudes, signs = 1<<32 | 1, (1<<31 - 1) * (1<<32 | 1), 1 << 31 * (1<<32 | 1)
	round := func(pair uint64) uint64 {
		pair = (pair + 0x7fff*lanes + pair>>16&lanes) >> 16
		return pair&0xffff | pair>>16&0xffff0000
	}
	for ; len(src) >= 16 && len(dst) >= 8; dst, src, done = dst[8:], src[16:], done+4 {
		a, b := binary.LittleEndian.Uint64(src), binary.LittleEndian.Uint64(src[8:])
		const headroom = (1<<31 - firstBF16Overflow) * lanes
		if ((a&magnitudes+headroom)|(b&magnitudes+headroom))&signs != 0 {
			break
		}
		binary.LittleEndian.PutUint64(dst, round(a)|round(b)<<32)
	}
	return done
}

// firstBF16Overflow has the bits of the least float32 that rounds to infinity.
const firstBF16Overflow = 0x7f7f8000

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
		const nan = 0x7fc00000
		for i, v := range values {
			bits := math.Float32bits(v)
			if size := bits & magnitude; size > infinity {
				bits = nan // rounding its payload could make it a number
			} else if size >= firstBF16Overflow && size < infinity {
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
