//go:build linux

package gds

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/testkit"
)

// A memorySource counts what it is asked for. before, if set, can hold or fail a call.
type memorySource struct {
	data                 []byte
	before               func(ctx context.Context, off, n int64) error
	calls, bytes, closes atomic.Int64
}

func (s *memorySource) Size() int64  { return int64(len(s.data)) }
func (s *memorySource) Close() error { s.closes.Add(1); return nil }

func (s *memorySource) ReadAt(ctx context.Context, p []byte, off int64) error {
	r, err := streamingSource{s}.ReadRange(ctx, off, int64(len(p)))
	if err == nil {
		_, err = io.ReadFull(r, p)
	}
	return err
}

type streamingSource struct{ *memorySource }

func (s streamingSource) ReadRange(ctx context.Context, off, n int64) (io.ReadCloser, error) {
	s.calls.Add(1)
	s.bytes.Add(n)
	if s.before != nil {
		if err := s.before(ctx, off, n); err != nil {
			return nil, err
		}
	}
	return io.NopCloser(bytes.NewReader(s.data[off : off+n])), nil
}

func eachSource(t *testing.T, test func(t *testing.T, h *Handle, open func(*memorySource) *File)) {
	for _, kind := range []string{"plain", "streaming"} {
		t.Run(kind, func(t *testing.T) {
			needGPU(t)
			h := handle(t, Config{Mode: ModeStaged, StagingBytes: 16 * mib})
			test(t, h, func(m *memorySource) *File {
				var src aio.Source = m
				if kind == "streaming" {
					src = streamingSource{m}
				}
				f, err := h.OpenSource("far away", src)
				check(t, err)
				return f
			})
		})
	}
}

func TestSourcesAndFilesInOneRequest(t *testing.T) {
	eachSource(t, func(t *testing.T, h *Handle, openSource func(*memorySource) *File) {
		data := testkit.Random(1, 5*mib)
		files := []*File{openSource(&memorySource{data: data}), openSource(&memorySource{data: data}), open(t, h, testkit.File(t, data))}
		random := rand.New(rand.NewPCG(1, 2))
		for range 12 {
			var ranges []RowRange
			var wants [][]byte
			var next int64
			for range 12 {
				rows := aio.Rows{Off: next, Size: random.Int64N(1 << random.IntN(20)), Count: 1 + random.Int64N(1<<random.IntN(9))}
				rows.Stride = rows.Size + random.Int64N(1<<random.IntN(18))
				if rows.Off >= 4*mib || random.IntN(3) == 0 {
					rows.Off = random.Int64N(4 * mib)
				}
				rows.Count = min(rows.Count, (5*mib-rows.Off-rows.Size)/(rows.Stride+1)+1)
				next = rows.Off + (rows.Count-1)*rows.Stride + rows.Size
				var want []byte
				for i := range rows.Count {
					want = append(want, data[rows.Off+i*rows.Stride:][:rows.Size]...)
				}
				want = append(want, filler(9)...)
				r := RowRange{File: files[random.IntN(5)%3], Rows: rows, Host: filler(len(want))}
				if random.IntN(2) == 0 {
					r.Buf, r.Host = upload(t, h, r.Host), nil
				}
				ranges, wants = append(ranges, r), append(wants, want)
			}
			_, err := h.StartReadRows(t.Context(), ranges).Wait()
			check(t, err)
			for i, r := range ranges {
				if r.Buf != nil {
					holds(t, r.Buf, wants[i])
				} else {
					testkit.SameBytes(t, "host memory", r.Host, wants[i])
				}
			}
		}
		if pinned := h.Stats().PinnedBytes; pinned > 16*mib {
			t.Errorf("%d bytes are pinned", pinned)
		}
	})
}

func TestASourceGetsFewCalls(t *testing.T) {
	eachSource(t, func(t *testing.T, h *Handle, openSource func(*memorySource) *File) {
		for name, c := range map[string]struct {
			rows         aio.Rows
			ranges, step int64
			calls, bytes int64
		}{
			"neighbours": {aio.Rows{Size: kib, Count: 1}, 1024, kib, 8, mib},
			"columns":    {aio.Rows{Size: 128, Stride: kib, Count: 1024}, 1, 0, 8, mib},
			"far apart":  {aio.Rows{Size: 8 * kib, Count: 1}, 16, 64 * kib, 16, 128 * kib},
		} {
			src := &memorySource{data: make([]byte, mib)}
			f := openSource(src)
			var ranges []RowRange
			for i := range c.ranges {
				c.rows.Off = (c.ranges - 1 - i) * c.step
				ranges = append(ranges, RowRange{File: f, Rows: c.rows, Host: make([]byte, c.rows.Size*c.rows.Count)})
			}
			_, err := h.StartReadRows(t.Context(), ranges).Wait()
			check(t, err)
			if src.calls.Load() > c.calls || src.bytes.Load() > c.bytes {
				t.Errorf("%s: %d calls for %d bytes", name, src.calls.Load(), src.bytes.Load())
			}
		}
	})
}

func TestASourceIsAReadOnlyFile(t *testing.T) {
	eachSource(t, func(t *testing.T, h *Handle, openSource func(*memorySource) *File) {
		src := &memorySource{data: testkit.Random(2, mib)}
		f, buf := openSource(src), upload(t, h, filler(mib))
		if n, err := f.ReadAt(buf, 100); n != mib-100 || !errors.Is(err, io.EOF) {
			t.Errorf("a read past the end gave %d, %v", n, err)
		}
		holds(t, buf, append(src.data[100:], filler(100)...))
		stream, err := h.NewStream()
		check(t, err)
		if route := moves(t, stream.StartRead(t.Context(), f, buf, 0), mib); route.String() != "staged (source)" {
			t.Errorf("the route is %s", route)
		}
		holds(t, buf, src.data)
		_, err = f.WriteAt(buf, 0)
		testkit.Fails(t, err, syscall.EBADF, "far away")
		_, err = stream.StartWrite(t.Context(), f, buf, 0).Wait()
		testkit.Fails(t, err, syscall.EBADF)
		testkit.Fails(t, f.Truncate(0), syscall.EBADF)
		check(t, f.Close())
		_, err = f.Size()
		testkit.Fails(t, err, fs.ErrClosed)
		if src.closes.Load() != 1 {
			t.Errorf("the source was closed %d times", src.closes.Load())
		}
	})
}

func TestAFailingSource(t *testing.T) {
	eachSource(t, func(t *testing.T, h *Handle, openSource func(*memorySource) *File) {
		for cause, want := range map[error]error{syscall.ECONNRESET: syscall.ECONNRESET, io.EOF: io.ErrUnexpectedEOF} {
			src := &memorySource{data: testkit.Random(3, 5*mib), before: func(_ context.Context, off, n int64) error {
				if off+n > 3*mib {
					return cause
				}
				return nil
			}}
			buf := upload(t, h, filler(5*mib))
			n, err := openSource(src).ReadAt(buf, 0)
			testkit.Fails(t, err, want, "far away", "offset")
			if n == 0 || n > 3*mib || errors.Is(err, io.EOF) {
				t.Errorf("got %d, %v", n, err)
			}
			holds(t, slice(t, buf, 0, int(n)), src.data[:n])
		}
	})
}

func TestASourceThatHangsHoldsUpNothingElse(t *testing.T) {
	eachSource(t, func(t *testing.T, h *Handle, openSource func(*memorySource) *File) {
		data, entered := testkit.Random(4, mib), make(chan struct{}, 100)
		hung := openSource(&memorySource{data: data, before: func(ctx context.Context, _, _ int64) error {
			entered <- struct{}{}
			<-ctx.Done()
			return ctx.Err()
		}})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var waiting []*Request
		for range 20 {
			waiting = append(waiting, hung.StartRead(ctx, upload(t, h, data[:128*kib]), 0))
		}
		for range 16 {
			<-entered
		}
		for _, f := range []*File{open(t, h, testkit.File(t, data)), openSource(&memorySource{data: data})} {
			buf := upload(t, h, filler(mib))
			moves(t, f.StartRead(t.Context(), buf, 0), mib)
			holds(t, buf, data)
		}
		if len(entered) > 0 {
			t.Errorf("the source has %d calls at once", 16+len(entered))
		}
		cancel()
		for _, r := range waiting {
			_, err := r.Wait()
			testkit.Fails(t, err, context.Canceled)
		}
	})
}

func TestSourcesAndStreamsShareTheSmallestCap(t *testing.T) {
	needGPU(t)
	data := testkit.Random(5, mib)
	for _, streamFirst := range []bool{false, true} {
		h := handle(t, Config{Mode: ModeStaged, StagingBytes: minStagingBytes})
		if streamFirst {
			_, err := h.NewStream()
			check(t, err)
		}
		source, err := h.OpenSource("source", streamingSource{&memorySource{data: data}})
		check(t, err)
		stream, err := h.NewStream()
		check(t, err)
		for _, f := range []*File{source, open(t, h, testkit.File(t, data))} {
			buf := upload(t, h, filler(mib))
			moves(t, stream.StartRead(t.Context(), f, buf, 0), mib)
			holds(t, buf, data)
		}
		if pinned := h.Stats().PinnedBytes; pinned > minStagingBytes {
			t.Errorf("%d bytes are pinned", pinned)
		}
	}
}

func TestAForcedModeRefusesASource(t *testing.T) {
	useMode(t, ModeCuFile)
	src := &memorySource{}
	_, err := handle(t, Config{Mode: ModeCuFile}).OpenSource("far away", src)
	testkit.Fails(t, err, errors.ErrUnsupported, "far away", "ModeAuto")
	if src.closes.Load() != 1 {
		t.Errorf("the source was closed %d times", src.closes.Load())
	}
}
