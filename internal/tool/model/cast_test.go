package model

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io/fs"
	"math"
	"testing"

	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/testkit"
)

func narrow(v float32, to weights.DType) (uint16, error) {
	var dst [10]byte // four at a time, and one more by itself
	err := cast(dst[:], bytes.Repeat(binary.LittleEndian.AppendUint32(nil, math.Float32bits(v)), 5), to, weights.F32)
	if err == nil && !bytes.Equal(dst[:8], dst[2:]) {
		err = fmt.Errorf("equal values became %x", dst)
	}
	return binary.LittleEndian.Uint16(dst[:]), err
}

// Between each two neighbouring values of a type, what lies below the middle rounds down, what lies above rounds up, and the
// middle goes to the even one.
func TestCastRoundsToTheNearestEvenValue(t *testing.T) {
	for dtype, infinity := range map[weights.DType]uint16{weights.F16: 0x7c00, weights.BF16: 0x7f80} {
		var all []byte
		for bits := range infinity {
			all = binary.LittleEndian.AppendUint16(all, bits)
		}
		wide := make([]byte, 2*len(all))
		testkit.Check(t, cast(wide, all, weights.F32, dtype))
		value := func(bits uint16) float32 { return math.Float32frombits(binary.LittleEndian.Uint32(wide[4*int(bits):])) }
		if one := map[weights.DType]uint16{weights.F16: 0x3c00, weights.BF16: 0x3f80}[dtype]; value(one) != 1 {
			t.Fatalf("%s %#x is %g", dtype, one, value(one))
		}
		for low := range infinity - 1 {
			middle := float32((float64(value(low)) + float64(value(low+1))) / 2)
			for v, want := range map[float32]uint16{
				value(low): low, math.Nextafter32(middle, 0): low, middle: low + low&1, -math.Nextafter32(middle, math.MaxFloat32): (low + 1) | 0x8000,
			} {
				if got, err := narrow(v, dtype); got != want || err != nil {
					t.Fatalf("%g became %s %#x (%v), want %#x", v, dtype, got, err, want)
				}
			}
		}
	}
}

func TestCastRefusesOnlyNewInfinities(t *testing.T) {
	for dtype, first := range map[weights.DType]float32{weights.F16: 65520, weights.BF16: math.Float32frombits(0x7f7f8000)} {
		_, err := narrow(-first, dtype)
		testkit.Fails(t, err, fs.ErrInvalid, "would be infinite as "+string(dtype))
		largest, err := narrow(math.Nextafter32(first, 0), dtype)
		testkit.Check(t, err)
		infinity, err := narrow(float32(math.Inf(1)), dtype)
		testkit.Check(t, err)
		// This NaN's payload is all in the bits that are dropped.
		nan, err := narrow(math.Float32frombits(0x7f800001), dtype)
		if infinity != largest+1 || nan <= infinity || nan >= 0x8000 || err != nil {
			t.Errorf("%s: the largest is %#x, infinity %#x and NaN %#x (%v)", dtype, largest, infinity, nan, err)
		}
	}
}
