//go:build linux

package weights_test

import (
	"io/fs"
	"math"
	"slices"
	"testing"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/tensor"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
	"github.com/penstock-go/penstock/internal/testkit/handles"
)

func TestTensorsLandInEachOthersGaps(t *testing.T) {
	gate, up := random(1, "gate", 3, 4), random(2, "up", 3, 2)
	name := saved(t, gate, up)
	eachHandle(t, func(t *testing.T, h weights.Handle) {
		fused := place(t, h, make([]byte, 3*7))
		load := func(upAt int64, strides ...int64) error {
			_, err := weights.Load(t.Context(), h, name, &weights.LoadOptions{Into: func(x weights.Info) (weights.Data, error) {
				at := map[string]int64{"up": upAt}[x.Name]
				part, err := tensor.Memory(fused).Slice(at, 3*7-at)
				return weights.Data{GPU: part.GPU, Host: part.Host, Strides: strides}, err
			}})
			return err
		}
		testkit.Fails(t, load(3, 7, 1), fs.ErrInvalid, "overlaps")
		testkit.Fails(t, load(6, 7, 1), fs.ErrInvalid, "needs 16 bytes, and was given 15")
		testkit.Fails(t, load(4, 3, 1), fs.ErrInvalid, "rows overlap")
		testkit.Fails(t, load(4, 1, 3), fs.ErrInvalid, "out of order")
		testkit.Fails(t, load(4, math.MaxInt64, 1), fs.ErrInvalid, "largest offset")
		testkit.Fails(t, load(4, 7), fs.ErrInvalid, "1 strides")
		testkit.SameBytes(t, "after the refusals", bytesOf(t, fused), make([]byte, 3*7))

		check(t, load(4, 7, 1))
		var want []byte
		for row := range 3 {
			want = slices.Concat(want, gate.Host[4*row:][:4], up.Host[2*row:][:2], []byte{0})
		}
		testkit.SameBytes(t, "fused", bytesOf(t, fused), want)
	})
}

func TestMemoryOnAnotherGPUIsRefusedBeforeAnyIsWritten(t *testing.T) {
	if cudadouble.RealGPU() {
		testkit.Lacks(t, testkit.Doubles, "this run is on a real GPU")
	}
	t.Setenv(cudadouble.DevicesEnv, "2")
	if !testkit.Confined(t) {
		return
	}
	h := handles.GPU(t, gds.ModeStaged)
	other, err := gds.New(gds.Config{Device: 1, Mode: gds.ModeStaged})
	check(t, err)
	t.Cleanup(func() { check(t, other.Close()) })
	into := map[string]weights.Data{"a": place(t, h, make([]byte, 9)), "b": place(t, other, make([]byte, 9))}
	_, err = weights.Load(t.Context(), h, saved(t, random(1, "a", 9), random(2, "b", 9)), &weights.LoadOptions{
		Into: func(x weights.Info) (weights.Data, error) { return into[x.Name], nil },
	})
	testkit.Fails(t, err, fs.ErrInvalid, `"b"`, "on GPU 1")
	testkit.SameBytes(t, "a", bytesOf(t, into["a"]), make([]byte, 9))
}
