package qualify

import (
	"bytes"
	"fmt"

	"github.com/penstock-go/penstock/internal/tool/measure"
)

// A layout is count spans of size bytes, in a file and in memory. What lies around them must not change.
type layout struct {
	size, count      int64
	inFile, inMemory placement
}

// A placement is where the spans lie in total bytes.
type placement struct{ first, stride, total int64 }

func (p placement) at(span int64) int64 { return p.first + span*p.stride }

func whole(size int64) layout {
	all := placement{0, size, size}
	return layout{size, 1, all, all}
}

// The other layouts are slower, and so cover only part of the size.
const share = 8

func unaligned(size int64) layout {
	size /= share
	return layout{size - 9001, 1, placement{4099, size, size}, placement{13, size, size}}
}

// scattered has ranges that are small enough for cuFile's batches.
func scattered(size int64) layout {
	const span = 16 << 10
	size /= share
	return layout{span, size / (2 * span), placement{span, 2 * span, size}, placement{0, 2 * span, size}}
}

// columns are those of a matrix, which land packed.
func columns(size int64) layout {
	const row, stride = 3000, 32 << 10
	size /= share
	return layout{row, size / stride, placement{1000, stride, size}, placement{0, row, size}}
}

// An expectation is what one side of a transfer should hold afterwards: its own pattern, and the other's in the spans.
type expectation struct {
	layout
	here, there placement
	own, other  measure.Pattern
	want        []byte
}

// verify checks the part of the side that starts at off.
func (e *expectation) verify(got []byte, off int64) error {
	if len(e.want) < len(got) {
		e.want = make([]byte, len(got))
	}
	want, end := e.want[:len(got)], off+int64(len(got))
	if e.size < e.here.total {
		e.own.Fill(want, off)
	}
	for i := max(off-e.here.first, 0) / e.here.stride; i < e.count && e.here.at(i) < end; i++ {
		start := e.here.at(i)
		if from, to := max(start, off), min(start+e.size, end); from < to {
			e.other.Fill(want[from-off:to-off], e.there.at(i)+from-start)
		}
	}
	if bytes.Equal(got, want) {
		return nil
	}
	i := 0
	for got[i] == want[i] {
		i++
	}
	return fmt.Errorf("wrong data: byte %d is 0x%02x and should be 0x%02x", off+int64(i), got[i], want[i])
}
