//go:build linux

package weights_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"testing/fstest"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/tensor"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/handles"
)

// Each cut loads into padded or packed memory, from a disk or a source. Then one of its bits is flipped in the file.
func TestEveryCutIsVerifiedByDefault(t *testing.T) {
	eachHandle(t, func(t *testing.T, h weights.Handle) {
		rng := rand.New(rand.NewPCG(20, 1))
		gpu, _ := h.(*gds.Handle)
		forced := gpu != nil && gpu.Config().Mode == gds.ModeCuFile
		for _, shape := range [][]int64{{2, 40, 4001}, {3, 2, 400_003}, {1, 9, 290_001}, {5, 7, 11}} {
			x := random(rng.Uint64(), "w", shape...)
			name := saved(t, x)
			file, err := os.ReadFile(name)
			check(t, err)
			for round := range 8 {
				cuts, landing, room := make([]weights.Slice, 3), make([]weights.Slice, 3), make([]int64, 3)
				for d, n := range shape {
					cuts[d] = weights.Slice{Dim: d, End: n}
					if round>>d&1 == 1 {
						cuts[d].Start = rng.Int64N(n/8 + 1)
						cuts[d].End = max(n-rng.Int64N([]int64{n/16 + 2, n}[rng.IntN(2)]), cuts[d].Start+1)
					}
					landing[d] = weights.Slice{Dim: d, End: cuts[d].End - cuts[d].Start}
					room[d] = landing[d].End + rng.Int64N(2)*rng.Int64N(3)
				}
				from, to := indices(cuts, tensor.PackedStrides(shape)), indices(landing, tensor.PackedStrides(room))
				want := bytes.Repeat([]byte{0xee}, int(tensor.Elements(room)))
				into := place(t, h, want)
				into.Strides = tensor.PackedStrides(room)
				for i := range from {
					want[to[i]] = x.Host[from[i]]
				}
				load := func(file []byte) (*weights.Model, error) {
					opts := only(weights.Part{More: cuts, Into: into})
					if rng.IntN(3) == 0 && !forced {
						opts.FS = fstest.MapFS{"m": {Data: file}}
						return weights.Load(t.Context(), h, "m", opts)
					}
					check(t, os.WriteFile(name, file, 0o644))
					if rng.IntN(2) == 0 {
						testkit.Evict(t, name)
					}
					return weights.Load(t.Context(), h, name, opts)
				}
				m, err := load(file)
				check(t, err)
				what := fmt.Sprint(shape, cuts, room)
				testkit.SameBytes(t, what, bytesOf(t, into), want)
				if m.Unverified != 0 || gpu != nil && !forced && m.Route.Staged != int64(len(from)) {
					t.Errorf("%s: %d bytes are unverified, and the route is %v", what, m.Unverified, m.Route)
				}
				damaged := bytes.Clone(file)
				damaged[int64(len(file)-len(x.Host))+from[[]int{0, len(from) - 1, rng.IntN(len(from))}[round%3]]] ^= 1 << rng.IntN(8)
				_, err = load(damaged)
				testkit.Fails(t, err, weights.ErrChecksum, `"w"`)
			}
		}
	})
}

func TestProgressCountsTheTensorsBytes(t *testing.T) {
	var done, total int64
	opts := &weights.LoadOptions{Slice: weights.Shard(1, 1, 8), OnProgress: func(d, all int64) { done, total = d, all }}
	_, err := weights.Load(t.Context(), handles.Host(t), saved(t, random(1, "w", 100, 800)), opts)
	if err != nil || done != 10_000 || total != 10_000 {
		t.Errorf("%d of %d: %v", done, total, err)
	}
}
