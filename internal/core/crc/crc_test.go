package crc

import (
	"hash/crc32"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/penstock-go/penstock/internal/testkit"
)

func TestOfAgreesWithTheStandardLibrary(t *testing.T) {
	if got := Of([]byte("123456789")); got != 0xe3069283 {
		t.Errorf("the check value is %08x", got)
	}
	data := testkit.Random(1, 70_000)
	_, folded := fold(data)
	t.Logf("vectors take %d of %d bytes", folded, len(data))
	for n := 0; n < len(data)-64; n += 1 + n/100 {
		p := data[n%64:][:n]
		if got, want := Of(p), crc32.Checksum(p, castagnoli()); got != want {
			t.Fatalf("%d bytes give %08x, want %08x", n, got, want)
		}
	}
}

func TestFragmentsInAnyOrder(t *testing.T) {
	rng, data := rand.New(rand.NewPCG(1, 2)), testkit.Random(2, 300_000)
	for range 40 {
		g := Grid{Off: rng.Int64N(999), Size: 1 + rng.Int64N(299_000), BlockBytes: 1 << (6 + rng.IntN(13))}
		b, withheld := NewBlocks(g), g.Off+rng.Int64N(g.Size)
		var adding sync.WaitGroup
		for _, stretch := range [][2]int64{{withheld + 1, g.Off + g.Size}, {g.Off, withheld}} {
			for off, end := stretch[0], stretch[1]; off < end; {
				at, p := off, data[off:min(end, off+1+rng.Int64N(30_000))]
				adding.Go(func() { b.Add(at, p) })
				off += int64(len(p))
			}
		}
		adding.Wait()
		_, lacking := g.Around(withheld, 1)
		if _, whole := b.Sum(lacking); whole {
			t.Fatalf("%+v: a block that lacks a byte passes for whole", g)
		}
		b.Add(withheld, data[withheld:][:1])
		for i := range g.Count() {
			off, size := g.Block(i)
			if sum, whole := b.Sum(i); !whole || sum != crc32.Checksum(data[off:][:size], castagnoli()) {
				t.Fatalf("%+v: block %d gives %08x, %v", g, i, sum, whole)
			}
		}
	}
}

func TestTotalOfAStretchOfSeveralBlocks(t *testing.T) {
	data := testkit.Random(3, 1<<20+7)
	const repeats = MaxBlockBytes>>20 + 2
	b, want := NewIEEE(5, repeats*int64(len(data))), crc32.NewIEEE()
	for i := range int64(repeats) {
		if _, whole := b.Total(); whole {
			t.Fatalf("it passes for whole with %d of %d fragments", i, repeats)
		}
		b.Add(5+(repeats-1-i)*int64(len(data)), data)
		_, _ = want.Write(data)
	}
	if got, whole := b.Total(); !whole || got != want.Sum32() {
		t.Errorf("got %08x, %v, want %08x", got, whole, want.Sum32())
	}
}

func BenchmarkBlocks(b *testing.B) {
	data := testkit.Random(1, 256<<10)
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		NewBlocks(Grid{Size: 1 << 20, BlockBytes: 64 << 10}).Add(4096, data)
	}
}
