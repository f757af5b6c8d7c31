//go:build linux

package weights_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/tensor"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/handles"
	tf "github.com/penstock-go/penstock/internal/testkit/torchfile"
)

// randomView returns one whose dimensions lie in any order, with gaps, overlaps and broadcasts.
func randomView(rng *rand.Rand, longest int64) (v tf.View, width int64) {
	kind := rng.IntN(5)
	v.DType, width = []string{"uint8", "bfloat16", "float32", "int64", "complex128"}[kind], 1<<kind
	dims := 1 + rng.IntN(4)
	v.Shape, v.Strides, v.Offset = make([]int64, dims), make([]int64, dims), rng.Int64N(2)*rng.Int64N(9)
	next, span := int64(1), v.Offset+1
	for i, d := range rng.Perm(dims) {
		v.Shape[d] = 1 + rng.Int64N([]int64{longest, longest, 4, 2}[i])
		v.Strides[d] = []int64{next, next, next, next + 3, 2 * next, next / 2, 0}[rng.IntN(7)]
		next, span = max(next, v.Strides[d]*v.Shape[d]), span+v.Strides[d]*(v.Shape[d]-1)
	}
	v.StorageBytes = span * width
	return v, width
}

func TestStridedViewsInAnySliceAndMemory(t *testing.T) {
	eachHandle(t, func(t *testing.T, h weights.Handle) {
		rng := rand.New(rand.NewPCG(28, 1))
		for round := range 150 {
			longest := int64(40)
			if round%50 == 0 {
				longest = 700
			}
			v, width := randomView(rng, longest)
			stored := testkit.Random(uint64(round), int(v.StorageBytes))
			cuts, placed := make([]weights.Slice, len(v.Shape)), make([]weights.Slice, len(v.Shape))
			padded := make([]int64, len(v.Shape))
			for d, n := range v.Shape {
				start := rng.Int64N(2) * rng.Int64N(n)
				cuts[d] = weights.Slice{Dim: d, Start: start, End: n - rng.Int64N(2)*rng.Int64N(n-start)}
				placed[d] = weights.Slice{Dim: d, End: cuts[d].End - start}
				padded[d] = placed[d].End + int64(round%2)
			}
			strides := tensor.PackedStrides(padded)
			want := testkit.Random(1, int(tensor.Elements(padded)*width))
			into, from := place(t, h, want), indices(cuts, v.Strides)
			for i, at := range indices(placed, strides) {
				copy(want[at*width:][:width], stored[(v.Offset+from[i])*width:])
			}
			into.Strides = strides
			opts, file := only(weights.Part{More: cuts, Into: into}), tf.Save(v.Value(), stored)
			name := testkit.File(t, file)
			if _, isHost := h.(*aio.Handle); isHost && round%3 == 0 {
				opts.FS, name = fstest.MapFS{"a.pt": {Data: file}}, "a.pt"
			}
			_, err := weights.Load(t.Context(), h, name, opts)
			check(t, err)
			testkit.SameBytes(t, fmt.Sprintf("%+v cut to %v", v, cuts), bytesOf(t, into), want)
		}
	})
}

func TestTheChecksumOfAStorage(t *testing.T) {
	const side = 300
	stored := testkit.Random(1, side*side)
	view := func(offset, rows int64, strides ...int64) tf.Value {
		return tf.View{DType: "uint8", StorageBytes: side * side, Offset: offset, Shape: []int64{rows, side}, Strides: strides}.Value()
	}
	inParts := func(dim int, bounds ...int64) (parts []weights.Part) {
		for pair := range slices.Chunk(bounds, 2) {
			parts = append(parts, weights.Part{Name: fmt.Sprint(len(parts)), Slice: &weights.Slice{Dim: dim, Start: pair[0], End: pair[1]}})
		}
		return parts
	}
	whole, transposed := view(0, side, side, 1), view(0, side, 1, side)
	cases := map[string]struct {
		saved      tf.Value
		parts      []weights.Part
		unverified int64
	}{
		"tied":                {tf.List(whole, whole, transposed), nil, 0},
		"views that tile it":  {tf.List(view(100*side, 200, side, 1), view(0, 100, side, 1)), nil, 0},
		"columns":             {whole, inParts(1, 0, 7, 7, side), 0},
		"transposed in parts": {transposed, inParts(0, 0, 100, 100, side), 0},
		"loaded twice":        {whole, inParts(0, 0, side, 0, side), 0},
		"a view of a part":    {view(side, 100, side, 1), nil, 100 * side},
		"a slice":             {whole, inParts(0, 0, 100), 100 * side},
		"one half twice":      {whole, inParts(0, 0, 150, 0, 150), side * side},
	}
	eachHandle(t, func(t *testing.T, h weights.Handle) {
		for name, c := range cases {
			t.Run(name, func(t *testing.T) {
				file := tf.Save(c.saved, stored)
				opts := &weights.LoadOptions{Parts: func(weights.Info) ([]weights.Part, error) { return c.parts, nil }}
				m, err := weights.Load(t.Context(), h, testkit.File(t, file), opts)
				if check(t, err); m.Unverified != c.unverified {
					t.Errorf("%d bytes are unverified, want %d", m.Unverified, c.unverified)
				}
				check(t, m.Free())
				if c.unverified > 0 {
					opts.Verify = weights.VerifyAll
					m, err = weights.Load(t.Context(), h, testkit.File(t, file), opts)
					if check(t, err); m.Unverified != 0 {
						t.Errorf("VerifyAll leaves %d bytes unverified", m.Unverified)
					}
					check(t, m.Free())
				}
				file[bytes.Index(file, stored)+len(stored)/2]++
				_, err = weights.Load(t.Context(), h, testkit.File(t, file), opts)
				testkit.Fails(t, err, weights.ErrChecksum, "storage")
			})
		}
	})
}

// More than the scratch memory's limit is in transposed tensors, which the loop gets in order.
func TestManyTransposedTensors(t *testing.T) {
	const side, count = 3000, 40
	stored := testkit.Random(1, side*side)
	v := tf.View{DType: "uint8", StorageBytes: side * side, Shape: []int64{side, side}, Strides: []int64{1, side}}
	var got int
	for loaded, err := range weights.Tensors(t.Context(), handles.Host(t), testkit.File(t, tf.Save(tf.List(slices.Repeat([]tf.Value{v.Value()}, count)...), stored)), nil) {
		check(t, err)
		for at := got; at < len(stored); at += 9973 {
			if loaded.Host[at] != stored[at%side*side+at/side] {
				t.Fatalf("tensor %s differs at %d", loaded.Name, at)
			}
		}
		got++
		check(t, loaded.Free())
	}
	if got != count {
		t.Errorf("got %d tensors", got)
	}
}

func BenchmarkStrided(b *testing.B) {
	const side = 8192
	stored := testkit.Random(1, 2*side*side)
	for name, v := range map[string]tf.View{
		"packed":      {Shape: []int64{side, side}, Strides: []int64{side, 1}},
		"transposed":  {Shape: []int64{side, side}, Strides: []int64{1, side}},
		"every-other": {Shape: []int64{side * side / 2}, Strides: []int64{2}},
	} {
		v.DType, v.StorageBytes = "bfloat16", int64(len(stored))
		b.Run(name, func(b *testing.B) {
			h, file := handles.Host(b), testkit.File(b, tf.Save(v.Value(), stored))
			b.SetBytes(2 * tensor.Elements(v.Shape))
			for b.Loop() {
				_, err := weights.Load(b.Context(), h, file, nil)
				check(b, err)
			}
		})
	}
}
