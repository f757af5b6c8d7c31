package pagecache

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/internal/testkit"
)

const mib = 1 << 20

// halfCached returns the map of a 4 MiB file whose first half is cached.
func halfCached(t *testing.T) (*Map, string, []byte) {
	testkit.NeedDirectIO(t)
	data := testkit.Random(1, 4*mib)
	name := testkit.File(t, data)
	testkit.Evict(t, name)
	testkit.Warm(t, name, 0, 2*mib)
	return mapOf(t, name), name, data
}

func mapOf(t *testing.T, name string) *Map {
	f, err := os.Open(name)
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, f.Close()) })
	testkit.Check(t, unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_RANDOM))
	return New(int(f.Fd()))
}

func TestEveryMethodTellsTheHalvesApart(t *testing.T) {
	for name, how := range map[string]method{"cachestat": byCachestat, "mincore": byMincore, "sample": bySample} {
		t.Run(name, func(t *testing.T) {
			m, file, _ := halfCached(t)
			m.method.Store(how)
			if state, n := m.Run(100, mib); state != Cached || n != mib {
				t.Errorf("the cached half is in state %d for %d bytes", state, n)
			}
			if state, n := m.Run(2*mib, 2*mib); state != Cold || n != 2*mib {
				t.Errorf("the cold half is in state %d for %d bytes", state, n)
			}
			if loaded := testkit.Resident(t, file) - 2*mib; loaded > 2*os.Getpagesize() {
				t.Errorf("asking loaded %d bytes", loaded)
			}
			if state, n := m.Run(mib+5, 3*mib-5); !m.Sampled() && (state != Cached || n > mib-5) {
				t.Errorf("a mixed range is in state %d for %d bytes", state, n)
			}
		})
	}
}

func TestAFastDiskIsNotTakenForTheCache(t *testing.T) {
	const size, block = 16 * mib, 2 * grainBytes
	testkit.NeedDirectIO(t)
	name := testkit.File(t, testkit.Random(1, size))
	m := mapOf(t, name)
	m.method.Store(bySample)
	for range 40 {
		testkit.Evict(t, name)
		for off := int64(0); off < size; off += block {
			if state, _ := m.Run(off, block); state != Cold {
				t.Fatalf("the cold block at %d is in state %d", off, state)
			}
		}
	}
}

func TestHotReadsEndAtTheFirstMiss(t *testing.T) {
	m, _, data := halfCached(t)
	p := make([]byte, 4096)
	if m.Hot(len(p)) {
		t.Fatal("a file is hot before any read")
	}
	for range hotHits {
		m.Run(0, 4096)
	}
	if !m.Hot(len(p)) || m.Hot(mib) {
		t.Fatal("small reads are not hot, or large ones are")
	}
	testkit.SameBytes(t, "a hot read", p[:m.ReadHot(p, 77)], data[77:][:4096])
	// A fast disk can answer a miss in time, so it may take more than one.
	for off := int64(2 * mib); off < 4*mib && m.ReadHot(p, off) != 0; off += 8192 {
		testkit.SameBytes(t, "a lucky read", p, data[off:][:4096])
	}
	if m.Hot(len(p)) {
		t.Error("the file is still hot after misses")
	}
}
