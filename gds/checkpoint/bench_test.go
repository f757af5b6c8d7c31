//go:build linux

package checkpoint

import (
	"fmt"
	"testing"

	"github.com/penstock-go/penstock/gds/safetensors"
)

// What a save and a load spend on the bookkeeping of a mixture of experts, whose tensors have next to no bytes here.
func BenchmarkManyTensors(b *testing.B) {
	const world = 4
	var tensors []safetensors.Tensor
	for i := range 2400 {
		tensors = append(tensors, random(1, fmt.Sprintf("model.layers.%d.mlp.experts.%d.gate_proj.weight", i/400, i%400), safetensors.BF16, world, 8))
	}
	j := openJob(b, b.TempDir(), world, 0)
	check(b, together(world, func(rank int) error {
		return Save(b.Context(), j.h, j.runs[rank], 0, cutAll(b, tensors, 0, rank, world), nil)
	}))
	b.Run("until released", func(b *testing.B) {
		pieces := cutAll(b, tensors, 0, 0, world)
		snapshot, err := j.h.Alloc(1 << 20)
		check(b, err)
		b.ReportAllocs()
		for b.Loop() {
			saving := StartSave(b.Context(), j.h, j.runs[0], 1, pieces, &SaveOptions{HostSnapshot: snapshot})
			<-saving.Released()
			b.StopTimer()
			check(b, saving.Wait())
			b.StartTimer()
		}
	})
	b.Run("load", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			_, err := safetensors.Load(b.Context(), j.h, j.dir+"/"+stepName(0), nil)
			check(b, err)
		}
	})
}
