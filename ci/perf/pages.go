package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

const (
	pageBytes   = 4 << 10
	randomDepth = 64
)

func planHostRandom(ctx context.Context, p *plan) error {
	p.title = fmt.Sprintf("Host 4 KiB random reads, depth %d", randomDepth)
	file, err := p.diskFile(ctx)
	if err != nil {
		return err
	}
	auto, buf, err := p.hostBuffer(file.Size / 2)
	if err != nil {
		return err
	}
	offsets := shuffled(3, len(buf)/pageBytes, pageBytes, file.Size)
	if err := file.Evict(); err != nil {
		return err
	}
	// Disks differ a hundredfold in this, so a short trial sets the number of reads.
	few := offsets[:min(len(offsets), 4096)]
	pace, err := readPages(ctx, auto, file, few, buf, &row{})
	if err != nil {
		return err
	}
	offsets = offsets[:min(len(offsets), max(len(few), int(1000*pace*readRunTime.Seconds())))]

	workers := min(auto.Config().Parallelism, randomDepth)
	for randomDepth%workers != 0 {
		workers--
	}
	settings := aio.Config{Parallelism: workers, QueueDepth: randomDepth / workers}
	like := settings
	like.BlockSize = pageBytes
	s := p.addContest(auto, contest{
		unit: kiops, settings: settings,
		ours: func(h *aio.Handle, r *row) trial {
			return func(ctx context.Context) (float64, error) { return readPages(ctx, h, file, offsets, buf, r) }
		},
		fio: func(engine string, r *row) trial {
			return func(ctx context.Context) (float64, error) {
				rate, err := p.runFio(ctx, fioJob{engine, "randread", file.Name(), file.Size, like}, r)
				return thousandsOfPages(rate), err
			}
		},
	})
	for i, pair := range enginePairs {
		if s.engines[i] != nil {
			share := 0.9
			if pair.ours == aio.EngineThreads {
				share = 0.7
			}
			p.want(ratioAtLeast(fmt.Sprint(p.title, ", ", pair.ours), s.engines[i], share, "fio with "+pair.fio, s.fio[i]))
		}
	}
	p.want(goal{work: p.title + ", zero Config", text: "none; against fio's best engine", row: s.zero, bestOf: s.fio})
	return nil
}

func thousandsOfPages(gigabytes float64) float64 { return gigabytes * 1e6 / pageBytes }

// readPages makes one request of all the pages, so that the handle keeps its queues full as fio does.
func readPages(ctx context.Context, h *aio.Handle, file *measure.File, offsets []int64, buf []byte, r *row) (float64, error) {
	f, err := h.Open(file.Name())
	if err != nil {
		return 0, err
	}
	buf = buf[:len(offsets)*pageBytes]
	clear(buf)
	ranges, sources := make([]aio.Range, len(offsets)), make(map[int64]int64, len(offsets))
	for i, off := range offsets {
		ranges[i], sources[int64(i)*pageBytes] = aio.Range{File: f, Buf: buf[i*pageBytes:][:pageBytes], Off: off}, off
	}
	rate, err := timed(int64(len(buf)), func() error { return awaitHost(h.StartReadRanges(ctx, ranges), r) })
	return thousandsOfPages(rate), errors.Join(err, f.Close(), matchingRanges(ctx, file.Pattern, pageBytes, sources)(buf, 0))
}

// planHostSmall has a small file and one buffer, so that cache misses do not hide the cost of the call.
func planHostSmall(ctx context.Context, p *plan) error {
	const fileBytes, passes = 4 << 20, 32
	p.title = "Cached 4 KiB ReadAt"
	file, err := measure.Create(ctx, p.dir, fileBytes, 4)
	if err != nil {
		return err
	}
	p.cleanup.add(file.Remove)
	p.before = file.Warm
	h, buf, err := p.hostBuffer(fileBytes)
	if err != nil {
		return err
	}
	mine, err := h.Open(file.Name())
	if err != nil {
		return err
	}
	plain, err := os.Open(file.Name())
	if err != nil {
		return err
	}
	p.cleanup.add(plain.Close)
	offsets := shuffled(4, fileBytes/pageBytes, pageBytes, fileBytes)
	reading := func(f io.ReaderAt) trial {
		return func(ctx context.Context) (float64, error) {
			calls := passes * len(offsets)
			start := time.Now()
			for i := range calls {
				if _, err := f.ReadAt(buf[:pageBytes], offsets[i%len(offsets)]); err != nil {
					return 0, err
				}
			}
			each := float64(time.Since(start).Nanoseconds()) / float64(calls)
			clear(buf)
			for _, off := range offsets {
				if _, err := f.ReadAt(buf[off:][:pageBytes], off); err != nil {
					return 0, err
				}
			}
			return each, file.Pattern.Verify(ctx, buf, 0)
		}
	}
	r := p.add(figure("Penstock", nanoseconds), reading(mine))
	floor := p.add(&row{Name: "os.File.ReadAt", Role: ceiling, Unit: nanoseconds}, reading(plain))
	p.want(goal{work: p.title, text: "at most 1.5x the time of os.File.ReadAt", row: r, lowestOf: []*row{floor}, holds: atMost(1.5)})
	return nil
}
