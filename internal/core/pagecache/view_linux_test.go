package pagecache

import (
	"os"
	"testing"

	"github.com/penstock-go/penstock/internal/testkit"
)

func TestFileThatShrinksDuringAVisitRaisesNoSignal(t *testing.T) {
	data := testkit.Random(1, 1<<20)
	name, size := testkit.File(t, data), int64(len(data))
	f, err := os.Open(name)
	testkit.Check(t, err)
	m, got := New(int(f.Fd())), make([]byte, size-5)
	if !m.Visit(5, size-5, size, func(from []byte) { copy(got, from) }) {
		t.Fatal("a whole file could not be visited")
	}
	testkit.SameBytes(t, "the view", got, data[5:])
	if m.Visit(5, size-5, size, func(from []byte) {
		testkit.Check(t, os.Truncate(name, 0))
		copy(got, from)
	}) {
		t.Error("a copy of pages that are gone was called finished")
	}
	testkit.Check(t, m.Close())
	testkit.Check(t, f.Close())
}
