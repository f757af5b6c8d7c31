//go:build linux

package gds

import (
	"context"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
	"github.com/penstock-go/penstock/internal/testkit/model"
)

// asBlocks cuts b into blocks, gives each a random place in f, and returns what f then holds of data.
func asBlocks(t *testing.T, f *File, b *Buffer, data []byte, block int) (ranges []Range, inFile []byte) {
	inFile = make([]byte, len(data))
	for i, place := range rand.New(rand.NewPCG(1, uint64(block))).Perm(len(data) / block) {
		ranges = append(ranges, Range{f, slice(t, b, i*block, block), int64(place * block)})
		copy(inFile[place*block:], data[i*block:][:block])
	}
	return ranges, inFile
}

func TestStreamRangesAreExactAndInOrder(t *testing.T) {
	eachMode(t, func(t *testing.T, mode Mode, _ Path) {
		cfg := small(mode)
		cfg.StagingBytes = 2 * mib
		h := handle(t, cfg)
		s := newStream(t, h)
		// Some are queued ahead, and some are too large or too many for that.
		for _, shape := range [][2]int{{64 * kib, 12}, {64 * kib, 20}, {4 * kib, 150}, {1001, 40}, {300*kib + 7, 3}} {
			block, size := shape[0], shape[0]*shape[1]
			data, name := testkit.Random(uint64(size), size), testkit.File(t, nil)
			f, b := open(t, h, name), upload(t, h, data)
			ranges, inFile := asBlocks(t, f, b, data, block)
			wrote := s.StartWriteRanges(t.Context(), ranges)
			paint(t, s, b, 1)
			read := s.StartReadRanges(t.Context(), ranges)
			clear(ranges)
			check(t, s.Sync())
			holds(t, b, data)
			testkit.FileHolds(t, name, inFile)
			moves(t, wrote, size)
			moves(t, read, size)
		}
	})
}

func TestThousandsOfRangesAreQueuedAhead(t *testing.T) {
	needGPU(t)
	const block, size = 512, 2000 * 512
	h, data := handle(t, Config{Mode: ModeStaged}), testkit.Random(1, size)
	s, f, b := newStream(t, h), open(t, h, testkit.File(t, nil)), upload(t, h, filler(size))
	ranges, inFile := asBlocks(t, f, b, data, block)
	release := stall(t, s)
	read := s.StartReadRanges(t.Context(), ranges)
	check(t, os.WriteFile(f.Name(), inFile, 0o600))
	release()
	moves(t, read, size)
	holds(t, b, data)
}

func TestATransferThatCannotBeQueuedWaitsForTheStream(t *testing.T) {
	needGPU(t)
	h := handle(t, Config{Mode: ModeStaged, StagingBytes: mib})
	s, name, b := newStream(t, h), testkit.File(t, nil), upload(t, h, filler(mib))
	f, release := open(t, h, name), stall(t, s)
	paint(t, s, b, 1)
	started := make(chan *Request)
	go func() { started <- s.StartWrite(t.Context(), f, b, 0) }()
	for range 10 {
		yield()
	}
	testkit.FileHolds(t, name, nil)
	release()
	wrote := <-started
	paint(t, s, b, 2)
	moves(t, wrote, mib)
	testkit.FileHolds(t, name, repeat(1, mib))
}

func TestOneBadStreamRangeSparesTheOthers(t *testing.T) {
	eachMode(t, func(t *testing.T, mode Mode, _ Path) {
		h, data := handle(t, small(mode)), testkit.Random(1, 8*kib)
		s, f, b := newStream(t, h), open(t, h, testkit.File(t, data)), upload(t, h, filler(16*kib))
		results := s.StartReadRanges(t.Context(), []Range{
			{f, nil, 0}, {nil, b, 0}, {f, slice(t, b, 8*kib, 8*kib), 4 * kib}, {f, slice(t, b, 0, 0), 0}, {f, slice(t, b, 0, 8*kib), 0},
		}).Results()
		testkit.Fails(t, results[0].Err, fs.ErrInvalid)
		testkit.Fails(t, results[1].Err, fs.ErrInvalid)
		testkit.Fails(t, results[2].Err, io.EOF)
		if results[2].N != 4*kib || results[3].Err != nil || results[4].Err != nil {
			t.Errorf("the results are %v", results)
		}
		holds(t, slice(t, b, 0, 12*kib), append(data, data[4*kib:]...))
		moves(t, s.StartReadRanges(t.Context(), nil), 0)
	})
}

func TestAStreamWriteThatIsCalledOffSparesSync(t *testing.T) {
	needGPU(t)
	h := handle(t, Config{Mode: ModeStaged})
	s, f, b := newStream(t, h), open(t, h, testkit.File(t, nil)), upload(t, h, filler(mib))
	ctx, cancel := context.WithCancel(t.Context())
	release := stall(t, s)
	queued := s.StartWrite(ctx, f, b, 0)
	cancel()
	release()
	_, err := queued.Wait()
	testkit.Fails(t, err, context.Canceled)

	var none context.Context
	_, err = s.StartWriteRanges(none, []Range{{f, b, 0}}).Wait()
	testkit.Fails(t, err, fs.ErrInvalid)
	check(t, cudadouble.Capture(h.device, s.raw, func() { _, err = s.StartWrite(t.Context(), f, b, 0).Wait() }))
	testkit.Fails(t, err, cuda.ErrCapturing)
	check(t, f.Sync())
	testkit.FileHolds(t, f.Name(), nil)
}

// The other sweeps have too little staging for their transfer to be queued ahead.
func TestEveryCallOfAQueuedTransferMayFail(t *testing.T) {
	needDouble(t)
	cfg := tight(ModeStaged)
	cfg.StagingBytes = 2 * mib
	check(t, handle(t, cfg).Close()) // the driver is loaded only once
	fault := model.Fault{Arm: func(nth int) { cudadouble.FailNth(nth, cuda.ErrUnknown) }, Disarm: cudadouble.Disarm}
	model.Sweep(t, model.Stream, fault, func(name string) (model.Session, error) { return openSession(cfg, name, model.Stream) })
}

func TestACapturingStreamStaysOpen(t *testing.T) {
	needGPU(t)
	h := handle(t, Config{Mode: ModeStaged})
	s := newStream(t, h)
	check(t, cudadouble.Capture(h.device, s.raw, func() { testkit.Fails(t, s.Close(), fs.ErrInvalid, "capturing") }))
	check(t, s.Close())
}
