//go:build linux

package safetensors

import (
	"errors"
	"io/fs"
	"slices"
	"testing"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/tensor"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
	"github.com/penstock-go/penstock/internal/testkit/cufiledouble"
)

func part(t testing.TB, d Data, off, n int64) Data {
	view, err := tensor.Memory(d).Slice(off, n)
	check(t, err)
	return tensor.Packed(view)
}

func named(name string, x Tensor) Tensor {
	x.Name = name
	return x
}

func TestPartsHaveTheirOwnNamesAndMemory(t *testing.T) {
	all := []Tensor{random(1, "gate_up", BF16, 64, 96), random(2, "embed", F32, 300, 8), random(3, "other", U8, 6, 10), random(4, "mine", U8, 9)}
	path := oneFile(t, all)
	gate, up, columns := Slice{Dim: 0, Start: 8, End: 16}, Slice{Dim: 0, Start: 40, End: 48}, Slice{Dim: 1, Start: 2, End: 4}
	want := []Tensor{
		named("gate", naiveSlice(all[0], gate)), named("up", naiveSlice(all[0], up)),
		naiveSlice(all[1], columns), naiveSlice(all[2], columns), all[3],
	}
	eachTarget(t, func(on side) {
		half := want[0].Size()
		fused, mine := on.place(make([]byte, 2*half)), make([]byte, 9)
		m := on.loads(path, &LoadOptions{
			Slice: func(Info) (*Slice, error) { return &columns, nil },
			Parts: func(i Info) ([]Part, error) {
				return map[string][]Part{
					"gate_up": {{Name: "gate", Slice: &gate, Into: fused}, {Name: "up", Slice: &up, Into: part(on, fused, half, half)}},
					"embed":   {{Slice: &columns, OnHost: true}},
					"mine":    {{Into: Data{Host: mine}}},
				}[i.Name], nil
			},
		}, want)
		testkit.SameBytes(on, "the fused tensor", bytesOf(on, fused), slices.Concat(want[0].Host, want[1].Host))
		testkit.SameBytes(on, "the caller's host memory", mine, all[3].Host)
		if m.Tensor("embed").GPU != nil || (m.Tensor("other").GPU != nil) != (on.gpu != nil) {
			on.Error("a tensor is in the wrong memory")
		}
		var sum int64
		for _, x := range want {
			sum += x.Size()
		}
		if read := on.stats().BytesRead; read != sum {
			on.Errorf("the handle counts %d of the %d bytes", read, sum)
		}
	})
}

func TestCallbacksMayChangeTheShapeThatTheyAreGiven(t *testing.T) {
	whole, columns := random(1, "w", F32, 6, 10), Slice{Dim: 1, Start: 2, End: 4}
	path := oneFile(t, []Tensor{whole})
	eachTarget(t, func(on side) {
		on.loads(path, &LoadOptions{
			Filter: func(i Info) bool { slices.Reverse(i.Shape); return true },
			Parts: func(i Info) ([]Part, error) {
				i.Shape[0] /= 2
				return []Part{{Name: "cut", Slice: &columns}, {Name: "a"}, {Name: "b"}}, nil
			},
			Into:     func(i Info) (Data, error) { clear(i.Shape); return Data{}, nil },
			OnTensor: func(x Tensor) error { clear(x.Shape); return nil },
		}, []Tensor{named("cut", naiveSlice(whole, columns)), named("a", whole), named("b", whole)})
	})
}

func TestBadDestinationsAreRefusedBeforeReading(t *testing.T) {
	path := oneFile(t, byteTensors(1, 100, 100))
	eachTarget(t, func(on side) {
		own := on.place(make([]byte, 199))
		bad := map[string]map[string][]Part{
			`"t1" overlaps that for "t0"`: {"t0": {{Into: own}}, "t1": {{Into: part(on, own, 99, 100)}}},
			`"b" overlaps that for "a"`:   {"t0": {{Name: "a", Into: own}, {Name: "b", Into: own}}},
			`would be named "t0"`:         {"t0": {{}, {}}},
			`would be named "t1"`:         {"t0": {{Name: "t1"}}},
		}
		if on.gpu != nil {
			alias, err := on.gpu.Borrow(own.GPU.Ptr()+1, 100)
			check(on, err)
			defer func() { check(on, alias.Free()) }()
			bad[`"t0" overlaps that for "t1"`] = map[string][]Part{"t0": {{Into: Data{GPU: alias}}}, "t1": {{Into: own}}}
			bad["goes to the host"] = map[string][]Part{"t0": {{Into: own, OnHost: true}}}
			bad["both"] = map[string][]Part{"t0": {{Into: Data{GPU: own.GPU, Host: make([]byte, 100)}}}}
		}
		for cause, parts := range bad {
			_, err := on.tryLoad(on.Context(), path, &LoadOptions{Parts: func(i Info) ([]Part, error) { return parts[i.Name], nil }})
			testkit.Fails(on, err, fs.ErrInvalid, cause)
		}
		if reads := on.stats().Reads; reads != 0 {
			on.Errorf("%d reads were made", reads)
		}
	})
}

func TestNarrowSlicesObeyTheMode(t *testing.T) {
	if cudadouble.RealGPU() {
		testkit.Lacks(t, testkit.Doubles, "it needs a cuFile that takes any file")
	}
	gpuHandle(t)
	cufiledouble.Need(t)
	cufiledouble.Use(t, cufiledouble.CompatOnly)
	x := random(1, "w", F16, 512, 4096)
	path, opts := oneFile(t, []Tensor{x}), &LoadOptions{Slice: Shard(1, 0, 8)}
	inMode := func(mode gds.Mode) side {
		h, err := gds.New(gds.Config{Mode: mode})
		check(t, err)
		t.Cleanup(func() { check(t, h.Close()) })
		return side{T: t, gpu: h}
	}
	_, err := inMode(gds.ModeDirect).tryLoad(t.Context(), path, opts)
	testkit.Fails(t, err, errors.ErrUnsupported, "direct mode")

	want := naiveSlice(x, Slice{Dim: 1, Start: 0, End: 512})
	if m := inMode(gds.ModeCuFile).loads(path, opts, []Tensor{want}); m.Route.Compat != want.Size() || m.Route.Staged != 0 {
		t.Errorf("ModeCuFile loaded by %v", m.Route)
	}
}

func TestALoadLeavesWhatItReadsInTheCache(t *testing.T) {
	testkit.NeedDirectIO(t)
	all := []Tensor{random(1, "rows", U8, 16384, 1024), random(2, "columns", U8, 1024, 1024), random(3, "replicated", U8, mib)}
	path := oneFile(t, all)
	eachTarget(t, func(on side) {
		testkit.Evict(on, path)
		on.loads(path, nil, all)
		if cached := testkit.Resident(on, path); cached < 18*mib {
			on.Errorf("a whole load left %d bytes in the cache", cached)
		}
		// A rank leaves its own rows and what it shares with the others, and none of their rows.
		testkit.Evict(on, path)
		cuts := map[string]*Slice{"rows": {Dim: 0, Start: 4096, End: 8192}, "columns": {Dim: 1, Start: 256, End: 512}}
		on.loads(path, &LoadOptions{Slice: func(i Info) (*Slice, error) { return cuts[i.Name], nil }},
			[]Tensor{naiveSlice(all[0], *cuts["rows"]), naiveSlice(all[1], *cuts["columns"]), all[2]})
		if cached := testkit.Resident(on, path); cached < 6*mib || cached > 6*mib+512*kib {
			on.Errorf("a rank left %d bytes in the cache", cached)
		}
	})
}
