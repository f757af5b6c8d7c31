//go:build linux

package safetensors

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/penstock-go/penstock/internal/testkit"
)

// naiveSlice picks the slice out two bits at a time, which divides every element size.
func naiveSlice(x Tensor, s Slice) Tensor {
	inner := int64(x.DType.Bits() / 2)
	for _, n := range x.Shape[s.Dim+1:] {
		inner *= n
	}
	out := Tensor{Info: Info{Name: x.Name, DType: x.DType, Shape: slices.Clone(x.Shape)}}
	out.Shape[s.Dim] = s.End - s.Start
	kept := 0
	for row := int64(0); row < int64(len(x.Host))*4; row += inner * x.Shape[s.Dim] {
		for i := row + s.Start*inner; i < row+s.End*inner; i++ {
			if kept%4 == 0 {
				out.Host = append(out.Host, 0)
			}
			out.Host[kept/4] |= x.Host[i/4] >> (i % 4 * 2) & 3 << (kept % 4 * 2)
			kept++
		}
	}
	return out
}

func TestSlicesMatchANaiveReference(t *testing.T) {
	rng := rand.New(rand.NewPCG(6, 6))
	var all, want []Tensor
	cuts := map[string]*Slice{}
	add := func(dtype DType, s Slice, shape ...int64) {
		x := random(rng.Uint64(), fmt.Sprint(len(all), s), dtype, shape...)
		all, want, cuts[x.Name] = append(all, x), append(want, naiveSlice(x, s)), &s
	}
	add(U8, Slice{Dim: 1, Start: 1, End: 2}, 700_000, 3)         // tiny rows, over several windows
	add(U8, Slice{Dim: 1, Start: 70_000, End: 70_003}, 9, 99999) // wide gaps
	add(F16, Slice{Dim: 1, Start: 5, End: 1029}, 100, 1500)      // the shortest rows that are read in place
	add(U8, Slice{Dim: 1, Start: 1, End: 2048}, 600, 2049)       // the longest that are not
	add(U8, Slice{Dim: 1, Start: 7, End: 900_001}, 5, mib+1)     // a row across the end of a shard's turn
	for range 300 {
		dtype := []DType{F4, F6E2M3, U8, BF16, F32, C64}[rng.IntN(6)]
		shape := make([]int64, 1+rng.IntN(4))
		for i := range shape {
			shape[i] = rng.Int64N([]int64{3, 8, 14}[rng.IntN(3)]) + min(rng.Int64N(20), 1)
		}
		s := Slice{Dim: rng.IntN(len(shape))}
		s.Start = rng.Int64N(shape[s.Dim] + 1)
		s.End = s.Start + rng.Int64N(shape[s.Dim]-s.Start+1)
		if last := len(shape) - 1; dtype.Bits() < 8 {
			if shape[last] *= 4; s.Dim == last {
				s.Start, s.End = 4*s.Start, 4*s.End
			}
		}
		add(dtype, s, shape...)
	}
	path := oneFile(t, all)
	eachTarget(t, func(on side) {
		on.loads(path, &LoadOptions{Slice: func(i Info) (*Slice, error) { return cuts[i.Name], nil }}, want)
	})
}

func TestShardSplitsWhatDoesNotDivide(t *testing.T) {
	all := []Tensor{random(1, "seven", F32, 3, 7), random(2, "two", I16, 2), random(3, "scalar", F64)}
	path := oneFile(t, all)
	eachTarget(t, func(on side) {
		seven, two := []int64{0, 3, 5, 7}, []int64{0, 1, 2, 2}
		for rank := range 3 {
			part := naiveSlice(all[0], Slice{Dim: 1, Start: seven[rank], End: seven[rank+1]})
			on.loads(path, &LoadOptions{Slice: Shard(1, rank, 3)}, []Tensor{part, all[1], all[2]})
			on.loads(path, &LoadOptions{Slice: Shard(-1, rank, 3)}, []Tensor{part, naiveSlice(all[1], Slice{Dim: 0, Start: two[rank], End: two[rank+1]}), all[2]})
		}
	})
}

func TestBadSlices(t *testing.T) {
	h, path := hostHandle(t), oneFile(t, []Tensor{random(1, "a", F4, 2, 4)})
	for s, cause := range map[Slice]string{
		{Dim: 1, Start: 1, End: 3}: "within a byte", {Dim: 1, Start: 0, End: 1}: "within a byte",
		{Dim: 2, Start: 0, End: 1}: "not within", {Dim: -1, Start: 0, End: 1}: "not within", {Dim: 0, Start: 2, End: 1}: "not within", {Dim: 0, Start: -1, End: 1}: "not within", {Dim: 0, Start: 0, End: 3}: "not within",
	} {
		_, err := Load(t.Context(), h, path, &LoadOptions{Slice: func(Info) (*Slice, error) { return &s, nil }})
		testkit.Fails(t, err, fs.ErrInvalid, cause)
	}
	if _, err := Load(t.Context(), h, path, &LoadOptions{Slice: Shard(0, 0, 0)}); err == nil {
		t.Error("a world of no ranks was accepted")
	}
}
