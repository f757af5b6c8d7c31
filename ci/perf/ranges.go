package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

const rangeBytes = 64 << 10

// rangeCount is 20,000 for 4 GiB and more, and covers the same share of a smaller file.
func rangeCount(size int64) int { return int(20_000 * min(size, 4<<30) / (4 << 30)) }

// shuffled returns count different multiples of step below size, in an order that the seed fixes.
func shuffled(seed uint64, count int, step, size int64) []int64 {
	offsets := make([]int64, count)
	for i, slot := range rand.New(rand.NewPCG(seed, 0)).Perm(int(size / step))[:count] {
		offsets[i] = int64(slot) * step
	}
	return offsets
}

func (p *plan) addRanges(c *card, file *measure.File) (packed, scattered *row, err error) {
	count := rangeCount(file.Size)
	from := shuffled(1, count, rangeBytes, file.Size)
	inOrder := make([]int64, count)
	for i := range inOrder {
		inOrder[i] = int64(i) * rangeBytes
	}
	packed, packedErr := p.addRangesTo("Penstock, 64 KiB ranges, packed", c, file, from, inOrder, plainRanges)
	scattered, err = p.addRangesTo("Penstock, 64 KiB ranges, scattered", c, file, from, shuffled(2, count, rangeBytes, file.Size), plainRanges)
	return packed, scattered, errors.Join(packedErr, err)
}

// addStreamRanges restores the blocks of a paged KV cache, which are scattered on both sides.
func (p *plan) addStreamRanges(c *card, file *measure.File) error {
	count := int(min(4096, file.Size/16/rangeBytes))
	from, to := shuffled(6, count, rangeBytes, file.Size), shuffled(7, count, rangeBytes, file.Size/4)
	name := fmt.Sprintf("Penstock, %d scattered 64 KiB blocks", count)
	plain, plainErr := p.addRangesTo(name, c, file, from, to, plainRanges)
	streamed, err := p.addRangesTo(name+", through a Stream", c, file, from, to, streamRanges)
	if err := errors.Join(plainErr, err); err != nil {
		return err
	}
	p.want(ratioAtLeast(fmt.Sprintf("%d scattered cached 64 KiB blocks to GPU, through a Stream", count), streamed, 0.7, "plain ranges", plain))
	return nil
}

// A rangeReader returns when the ranges are on the GPU, and notes the route in r.
type rangeReader func(ctx context.Context, ranges []gds.Range, r *row) error

func plainRanges(h *gds.Handle) (rangeReader, error) {
	return func(ctx context.Context, ranges []gds.Range, r *row) error {
		return await(h.StartReadRanges(ctx, ranges), r)
	}, nil
}

func streamRanges(h *gds.Handle) (rangeReader, error) {
	stream, err := h.NewStream()
	return func(ctx context.Context, ranges []gds.Range, r *row) error {
		return errors.Join(await(stream.StartReadRanges(ctx, ranges), r), stream.Sync())
	}, err
}

func (p *plan) addRangesTo(name string, c *card, file *measure.File, from, to []int64, way func(*gds.Handle) (rangeReader, error)) (*row, error) {
	h, err := p.newHandle(aio.Config{})
	if err != nil {
		return nil, err
	}
	read, wayErr := way(h)
	f, err := h.Open(file.Name())
	if err := errors.Join(wayErr, err); err != nil {
		return nil, err
	}
	ranges, sources := make([]gds.Range, len(from)), map[int64]int64{}
	for i := range ranges {
		view, err := c.memory.Slice(to[i], rangeBytes)
		if err != nil {
			return nil, err
		}
		ranges[i], sources[to[i]] = gds.Range{File: f, Buf: view, Off: from[i]}, from[i]
	}
	r := speed(ours, name)
	return p.add(r, func(ctx context.Context) (float64, error) {
		return c.fill(slices.Max(to)+rangeBytes, matchingRanges(ctx, file.Pattern, rangeBytes, sources), func(*gds.Buffer) (float64, error) {
			return timed(int64(len(ranges))*rangeBytes, func() error { return read(ctx, ranges, r) })
		})
	}), nil
}

// matchingRanges expects, at each key of sources, the bytes of the file at its value, and zeros elsewhere.
func matchingRanges(ctx context.Context, pattern measure.Pattern, length int64, sources map[int64]int64) verifier {
	return func(got []byte, base int64) error {
		return inParallel(ctx, measure.Shape{Threads: runtime.GOMAXPROCS(0), BlockBytes: 64 * length}, int64(len(got)), func(start, n int64) error {
			want := make([]byte, length)
			for at := start; at < start+n; at += length {
				if off, used := sources[base+at]; used {
					pattern.Fill(want, off)
				} else {
					clear(want)
				}
				if !bytes.Equal(got[at:at+length], want) {
					return fmt.Errorf("wrong data in the range at byte %d of the destination", base+at)
				}
			}
			return nil
		})
	}
}
