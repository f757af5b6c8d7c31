package hostmem

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestCopyUncachedIsCopy(t *testing.T) {
	src, random := make([]byte, 10_000), rand.New(rand.NewPCG(1, 2))
	for i := range src {
		src[i] = byte(random.Uint32() | 1)
	}
	for range 2000 {
		got, want := make([]byte, len(src)), make([]byte, len(src))
		to, from, n := random.IntN(200), random.IntN(200), random.IntN(len(src)-300)
		CopyUncached(got[to:to+n+random.IntN(2)], src[from:from+n])
		if copy(want[to:], src[from:from+n]); !bytes.Equal(got, want) {
			t.Fatalf("%d bytes from %d to %d differ", n, from, to)
		}
	}
}
