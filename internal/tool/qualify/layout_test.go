package qualify

import (
	"strings"
	"testing"

	"github.com/penstock-go/penstock/internal/tool/measure"
)

// A byte that is wrong is found wherever it lies: in a span, at its edges, or in what had to be kept.
func TestVerifyFindsEveryWrongByte(t *testing.T) {
	const inFile, inMemory = measure.Pattern(1), measure.Pattern(2)
	for _, transfer := range transfers {
		l := transfer.layout(MinBytes)
		memory := make([]byte, l.inMemory.total)
		inMemory.Fill(memory, 0)
		for i := range l.count {
			inFile.Fill(memory[l.inMemory.at(i):][:l.size], l.inFile.at(i))
		}
		e := expectation{layout: l, here: l.inMemory, there: l.inFile, own: inMemory, other: inFile}
		verify := func() error {
			const part = 7001
			for off := 0; off < len(memory); off += part {
				if err := e.verify(memory[off:min(off+part, len(memory))], int64(off)); err != nil {
					return err
				}
			}
			return nil
		}
		if err := verify(); err != nil {
			t.Errorf("%s: %v", transfer.name, err)
		}
		last := l.inMemory.at(l.count - 1)
		for _, at := range []int64{0, last, last + l.size - 1, min(last+l.size, l.inMemory.total-1), l.inMemory.total - 1} {
			memory[at]++
			if err := verify(); err == nil || !strings.Contains(err.Error(), "wrong data") {
				t.Errorf("%s: a wrong byte at %d gave %v", transfer.name, at, err)
			}
			memory[at]--
		}
	}
}
