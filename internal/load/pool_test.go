package load

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/penstock-go/penstock/internal/testkit"
)

func TestLeasesNeverOverlapAndAllComesBack(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	p := &pool{slabBytes: 16 << 10, keepBytes: 1 << 30}
	var live []*Lease
	freeOne := func() {
		i := rng.IntN(len(live))
		if data := live[i].data.Host; bytes.Count(data, data[:1]) != len(data) || data[0] != byte(len(data)) {
			t.Fatalf("a lease of %d bytes was overwritten", len(data))
		}
		testkit.Check(t, live[i].Free())
		live = slices.Delete(live, i, i+1)
	}
	for range 2000 {
		n := 1 + rng.IntN([]int{300, 5000, 20_000}[rng.IntN(3)])
		l, err := p.lease(int64(n), 0)
		testkit.Check(t, err)
		copy(l.data.Host, bytes.Repeat([]byte{byte(n)}, n))
		if live = append(live, l); len(live) > 20 {
			freeOne()
		}
	}
	for len(live) > 0 {
		freeOne()
	}
	if len(p.slabs) > 21 {
		t.Errorf("21 leases at a time took %d slabs", len(p.slabs))
	}
	for _, s := range p.slabs {
		if !slices.Equal(s.holes, []hole{{0, s.data.Len()}}) {
			t.Errorf("an empty slab has the holes %v", s.holes)
		}
	}
}
