//go:build linux

package gds

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/fusemount"
)

func TestReadsOverlapOnASlowMount(t *testing.T) {
	const workers, depth = 2, 16
	data := testkit.Random(1, 9*mib+5)
	whole := aio.Rows{Size: int64(len(data)), Count: 1}
	for name, r := range map[string]RowRange{
		"direct": {Rows: whole}, "shared": {Rows: whole, Shared: true}, "strided": {Rows: aio.Rows{Size: 1000, Stride: 2000, Count: 4500}},
	} {
		t.Run(name, func(t *testing.T) {
			needGPU(t)
			m := fusemount.New(t, fusemount.Options{HoldReads: workers * depth})
			h := handle(t, Config{IO: aio.Config{Parallelism: workers, QueueDepth: depth}})
			var want []byte
			for row := range r.Rows.Count {
				want = append(want, data[row*r.Rows.Stride:][:r.Rows.Size]...)
			}
			r.File, r.Buf = open(t, h, m.File("a", data)), upload(t, h, filler(len(want)))
			moves(t, h.StartReadRows(t.Context(), []RowRange{r}), len(want))
			holds(t, r.Buf, want)
			if c := m.Counts(); c.PeakReadsInFlight < workers*depth {
				t.Errorf("%+v, want %d in flight", c, workers*depth)
			}
		})
	}
}

func TestAMountIsNotTriedWithFewerReaders(t *testing.T) {
	needGPU(t)
	m := fusemount.New(t, fusemount.Options{})
	h := handle(t, Config{IO: aio.Config{BlockSize: 256 * kib, Parallelism: 3}})
	data := testkit.Random(2, 16*mib)
	b := upload(t, h, filler(len(data)))
	moves(t, open(t, h, m.File("a", data)).StartRead(t.Context(), b, 0), len(data))
	holds(t, b, data)
	check(t, h.Close())
	if h.pace.rates != [2]float64{} {
		t.Errorf("the pace measured %v", h.pace.rates)
	}
}

func TestMountpointForS3IsReadInOrder(t *testing.T) {
	needGPU(t)
	const blocks = 64
	m := fusemount.New(t, fusemount.Options{Source: "mountpoint-s3", Latency: time.Millisecond})
	h := handle(t, Config{IO: aio.Config{BlockSize: 256 * kib, Parallelism: 4}})
	data := testkit.Random(3, blocks*256*kib)
	b := upload(t, h, filler(len(data)))
	moves(t, open(t, h, m.File("a", data)).StartRead(t.Context(), b, 0), len(data))
	holds(t, b, data)
	// A worker that loses its CPU between taking a block and asking for it is overtaken.
	if c := m.Counts(); c.PeakReadsInFlight != 1 || c.Seeks > blocks/3 {
		t.Errorf("%+v", c)
	}
}

// BenchmarkSlowMount reads a cold file through 30 ms of latency, with the zero Config and with each engine in turn. It
// reports their median speeds, and the first as a fraction of the best of the others, whose target is 0.9.
func BenchmarkSlowMount(b *testing.B) {
	const size = 64 * mib
	name := fusemount.New(b, fusemount.Options{Latency: 30 * time.Millisecond}).File("a", testkit.Random(4, size))
	for side, read := range map[string]func(*testing.B, aio.Config, string, int64) (time.Duration, error){"aio": timeHostRead, "gds": timeGPURead} {
		b.Run(side, func(b *testing.B) {
			rates := map[aio.Engine][]float64{}
			for b.Loop() {
				for _, engine := range []aio.Engine{aio.EngineAuto, aio.EngineThreads, aio.EngineKernelAIO, aio.EngineUring} {
					took, err := read(b, aio.Config{Engine: engine}, name, size)
					if errors.Is(err, errors.ErrUnsupported) && engine == aio.EngineAuto {
						testkit.Lacks(b, testkit.CUDAOp, "%v", err)
					} else if !errors.Is(err, errors.ErrUnsupported) {
						check(b, err)
						rates[engine] = append(rates[engine], size/took.Seconds()/1e6)
					}
				}
			}
			var auto, best float64
			for engine, samples := range rates {
				slices.Sort(samples)
				median := samples[len(samples)/2]
				b.ReportMetric(median, engine.String()+"-MB/s")
				if engine == aio.EngineAuto {
					auto = median
				} else {
					best = max(best, median)
				}
			}
			b.ReportMetric(auto/best, "auto/best")
		})
	}
}

func timeHostRead(b *testing.B, cfg aio.Config, name string, size int64) (time.Duration, error) {
	h, err := aio.New(cfg)
	if err != nil {
		return 0, err
	}
	buffer, err := h.Alloc(int(size))
	check(b, err)
	f, err := h.Open(name)
	check(b, err)
	began := time.Now()
	_, err = f.ReadAt(buffer.Bytes(), 0)
	return time.Since(began), errors.Join(err, buffer.Free(), h.Close())
}

func timeGPURead(b *testing.B, cfg aio.Config, name string, size int64) (time.Duration, error) {
	h, err := New(Config{IO: cfg})
	if err != nil {
		return 0, err
	}
	buffer, err := h.Alloc(size)
	check(b, err)
	f, err := h.Open(name)
	check(b, err)
	began := time.Now()
	_, err = f.ReadAt(buffer, 0)
	return time.Since(began), errors.Join(err, buffer.Free(), h.Close())
}
