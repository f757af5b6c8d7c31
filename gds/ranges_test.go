//go:build linux

package gds

import (
	"io"
	"io/fs"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cufiledouble"
)

// grains are what a range's length, and its place on the GPU, are multiples of.
type grains struct{ length, place int }

// Only ranges that are whole pages, in the file and on the GPU, go into cuFile's batches.
var wholePages = grains{4096, 4096}

// scatter cuts two files into ranges, and deals them into one buffer: some in file order, some not,
// some touching on the GPU and some apart.
func scatter(t *testing.T, files [2]*File, data [2][]byte, b *Buffer, grain grains) (ranges []Range, image []byte, total int) {
	dice := rand.New(rand.NewPCG(uint64(grain.length), 0))
	image = filler(int(b.Len()))
	var next [2]int
	for at, which := 0, 0; next[0] < len(data[0]) || next[1] < len(data[1]); {
		if dice.IntN(4) == 0 {
			which = 1 - which
		}
		n := min(dice.IntN(16*kib/grain.length+1)*grain.length, len(data[which])-next[which])
		at += dice.IntN(2) * dice.IntN(300/grain.place+2) * grain.place
		ranges = append(ranges, Range{files[which], slice(t, b, at, n), int64(next[which])})
		copy(image[at:], data[which][next[which]:][:n])
		next[which], at, total = next[which]+n, at+n, total+n
	}
	half := ranges[len(ranges)/2:]
	dice.Shuffle(len(half), func(i, j int) { half[i], half[j] = half[j], half[i] })
	return ranges, image, total
}

func rangesRoundTrip(t *testing.T, h *Handle, grain grains, register bool) {
	data := [2][]byte{testkit.Random(1, 2*mib), testkit.Random(2, mib+grain.length)}
	files := [2]*File{open(t, h, testkit.File(t, nil)), open(t, h, testkit.File(t, nil))}
	b := upload(t, h, filler(4*mib))
	if register {
		check(t, b.Register())
	}
	ranges, image, total := scatter(t, files, data, b, grain)
	check(t, b.CopyFrom(image))
	moves(t, h.StartWriteRanges(t.Context(), ranges), total)
	for i, f := range files {
		testkit.FileHolds(t, f.Name(), data[i])
		testkit.Evict(t, f.Name())
	}
	check(t, b.CopyFrom(filler(4*mib)))
	r := h.StartReadRanges(t.Context(), ranges)
	moves(t, r, total)
	holds(t, b, image)
	for i, result := range r.Results() {
		if result.N != ranges[i].Buf.Len() || result.Err != nil {
			t.Fatalf("range %d of %d bytes gives %+v", i, ranges[i].Buf.Len(), result)
		}
	}
}

func TestManyRanges(t *testing.T) {
	eachMode(t, func(t *testing.T, mode Mode, _ Path) {
		h := handle(t, Config{Mode: mode})
		for _, register := range []bool{false, true} {
			for _, grain := range []grains{{1, 1}, {4096, 1}, wholePages} {
				rangesRoundTrip(t, h, grain, register)
			}
		}
	})
}

func TestEachRangeHasItsResult(t *testing.T) {
	eachMode(t, func(t *testing.T, mode Mode, _ Path) {
		h, data := handle(t, Config{Mode: mode}), testkit.Random(3, 250)
		f, b, freed := open(t, h, testkit.File(t, data)), upload(t, h, filler(500)), upload(t, h, filler(1))
		check(t, freed.Free())
		testkit.Evict(t, f.Name())
		results := h.StartReadRanges(t.Context(), []Range{
			{f, slice(t, b, 0, 100), 100}, {f, slice(t, b, 100, 100), 200}, {f, slice(t, b, 200, 100), 300},
			{f, freed, 0}, {f, nil, 0}, {nil, b, 0}, {f, slice(t, b, 400, 100), 0},
		}).Results()
		for i, want := range []struct {
			n   int64
			err error
		}{{100, nil}, {50, io.EOF}, {0, io.EOF}, {0, fs.ErrClosed}, {0, fs.ErrInvalid}, {0, fs.ErrInvalid}, {100, nil}} {
			if testkit.Fails(t, results[i].Err, want.err); results[i].N != want.n {
				t.Errorf("range %d moved %d bytes, want %d", i, results[i].N, want.n)
			}
		}
		want := filler(500)
		copy(want, data[100:])
		copy(want[400:], data)
		holds(t, b, want)
	})
}

// The double fails the test if a batch passes its limit, or more than 64 entries are in flight.
func TestBatchesAreSplit(t *testing.T) {
	for _, limit := range []int{128, 10} {
		t.Run(strconv.Itoa(limit), func(t *testing.T) {
			useCuFileDouble(t, cufiledouble.DirectOnly)
			cufiledouble.SetBatchLimit(limit)
			h := handle(t, Config{Mode: ModeDirect, IO: aio.Config{Parallelism: 1}}) // others would make blocking calls
			rangesRoundTrip(t, h, wholePages, false)
			batches := int64(8)
			if pageBytes > wholePages.length {
				batches /= 2 // writes of less than a page are staged, which leaves the reads
			}
			if calls := cufiledouble.Live().Calls; calls["cuFileBatchIOSubmit"] < batches || calls["cuFileRead"] > 8 {
				t.Errorf("with a limit of %d, the calls were %v", limit, calls)
			}
		})
	}
}

func TestFailedBatchIsFinishedByBlockingCalls(t *testing.T) {
	for _, function := range []string{"cuFileBatchIOSetUp", "cuFileBatchIOSubmit", "cuFileBatchIOGetStatus"} {
		t.Run(function, func(t *testing.T) {
			useCuFileDouble(t, cufiledouble.DirectOnly)
			cufiledouble.FailNth(function, 1, cufile.CodeInternalError)
			rangesRoundTrip(t, handle(t, Config{Mode: ModeDirect}), wholePages, false)
			if !cufiledouble.Fired() {
				t.Error("the function was never called")
			}
		})
	}
}
