//go:build linux

package gds

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/testkit"
)

func TestEveryStartRefusesANilContext(t *testing.T) {
	eachMode(t, func(t *testing.T, mode Mode, _ Path) {
		var none context.Context
		h, data := handle(t, small(mode)), testkit.Random(1, 4*kib)
		s, f, b := newStream(t, h), open(t, h, testkit.File(t, data)), upload(t, h, filler(len(data)))
		ranges := []Range{{f, b, 0}}
		for _, r := range []*Request{
			f.StartRead(none, b, 0), f.StartWrite(none, b, 0), h.StartReadRanges(none, ranges), h.StartWriteRanges(none, ranges),
			s.StartRead(none, f, b, 0), s.StartWrite(none, f, b, 0), s.StartReadRanges(none, ranges), s.StartWriteRanges(none, ranges),
			h.StartReadRows(none, asRows(ranges...)), b.StartCopyFrom(none, data), b.StartCopyTo(none, data),
		} {
			_, err := r.Wait()
			testkit.Fails(t, err, fs.ErrInvalid, "nil context")
		}
		check(t, f.Sync())
		holds(t, b, filler(len(data)))
		testkit.FileHolds(t, f.Name(), testkit.Random(1, len(data)))
		check(t, b.Free())
	})
}

// A gpuLog writes each line through GPU memory, and reports how that went.
type gpuLog struct {
	file    *File
	buffer  *Buffer
	written chan error
}

func (l *gpuLog) Write(p []byte) (int, error) {
	err := l.buffer.CopyFrom(p)
	if err == nil {
		_, err = l.file.WriteAt(l.buffer, 0)
	}
	l.written <- err
	return len(p), err
}

func TestALoggerMayWriteThroughItsHandle(t *testing.T) {
	needGPU(t)
	testkit.NeedDirectIO(t)
	log := &gpuLog{written: make(chan error, 16)}
	cfg := small(ModeStaged)
	cfg.IO = aio.Config{Parallelism: 1, MaxPending: 1, Logger: slog.New(slog.NewTextHandler(log, nil))}
	h := handle(t, cfg)
	log.file, log.buffer = open(t, h, testkit.File(t, nil)), upload(t, h, filler(kib))
	r := open(t, h, testkit.File(t, nil)).StartWrite(t.Context(), upload(t, h, filler(100)), 1)
	fellBack(t, moves(t, r, 100), aio.ReasonUnaligned)
	check(t, <-log.written)
}

func TestSpaceChangesFollowAStream(t *testing.T) {
	eachMode(t, func(t *testing.T, mode Mode, _ Path) {
		const size, hole, end = 64 * kib, 8*kib + 1, 32*kib + 1
		h, want := handle(t, small(mode)), testkit.Random(1, size)
		s, f := newStream(t, h), open(t, h, testkit.File(t, nil))
		from, to := upload(t, h, want), upload(t, h, filler(size))
		if err := f.Preallocate(0, size); errors.Is(err, errors.ErrUnsupported) {
			testkit.Lacks(t, "fallocate", "%v", err)
		}
		moves(t, f.StartRead(t.Context(), to, 0), size)
		holds(t, to, make([]byte, size))

		release := stall(t, s)
		write := s.StartWrite(t.Context(), f, from, 0)
		time.AfterFunc(20*time.Millisecond, release)
		check(t, f.PunchHole(0, hole))
		moves(t, write, size)
		clear(want[:hole])
		testkit.FileHolds(t, f.Name(), want)

		// The handle has seen the old length, and cuFile overwrites memory beyond the end of a file.
		check(t, errors.Join(f.Truncate(end), to.CopyFrom(filler(size))))
		if n, err := f.ReadAt(to, 0); n != end || !errors.Is(err, io.EOF) {
			t.Errorf("read %d bytes: %v", n, err)
		}
		holds(t, to, slices.Concat(want[:end], filler(size-end)))
	})
}

// BenchmarkStartOverManyFiles reports the median time to start 100,000 ranges over 8,000 files, over that for 8.
// The target is 1.
func BenchmarkStartOverManyFiles(b *testing.B) {
	const few, many = 8, 8000
	h, err := New(Config{Mode: ModeStaged})
	if err != nil {
		testkit.Lacks(b, testkit.CUDAOp, "%v", err)
	}
	defer func() { check(b, h.Close()) }()
	name, files := testkit.File(b, filler(16)), make([]*File, many)
	for i := range files {
		files[i], err = h.OpenFile(name, os.O_RDONLY, 0)
		check(b, err)
	}
	ranges := make([]Range, 100_000)
	memory, err := h.Alloc(int64(16 * len(ranges)))
	check(b, err)
	defer func() { check(b, memory.Free()) }()
	took := map[int][]time.Duration{}
	for b.Loop() {
		for _, count := range []int{few, many} {
			for i := range ranges {
				ranges[i].File = files[i%count]
				ranges[i].Buf, err = memory.Slice(int64(16*i), 16)
				check(b, err)
			}
			began := time.Now()
			r := h.StartReadRanges(b.Context(), ranges)
			took[count] = append(took[count], time.Since(began))
			_, err = r.Wait()
			check(b, err)
		}
	}
	median := func(count int) float64 {
		return slices.Sorted(slices.Values(took[count]))[len(took[count])/2].Seconds()
	}
	b.ReportMetric(median(many)/median(few), "many/few")
}
