//go:build linux

package aio_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/model"
)

func TestRowsAreExact(t *testing.T) {
	data := testkit.Random(1, 3*mib+77)
	name := testkit.File(t, data)
	all := model.RandomRows(2, 40, int64(len(data)))
	eachSetup(t, func(t *testing.T, cfg aio.Config) {
		h := handle(t, cfg)
		f := open(t, h, name)
		testkit.Evict(t, name)
		for _, cachedBytes := range []int{mib, len(data)} {
			testkit.Warm(t, name, 0, cachedBytes)
			var ranges []aio.RowRange
			for _, r := range all {
				ranges = append(ranges, aio.RowRange{File: f, Buf: filler(int(r.Size*r.Count) + 3), Rows: aio.Rows(r)})
			}
			request := h.StartReadRows(t.Context(), ranges)
			for i, result := range request.Results() {
				want, got := all[i].Gather(data), ranges[i].Buf
				if short := len(want)+3 < len(got); result.N != int64(len(want)) || errors.Is(result.Err, io.EOF) != short {
					t.Fatalf("%+v gave %+v, want %d bytes", all[i], result, len(want))
				}
				testkit.SameBytes(t, fmt.Sprintf("%+v", all[i]), got, slices.Concat(want, filler(len(got)-len(want))))
			}
			route := request.Route()
			if cfg.Cache == aio.CacheDirect && route.Buffered > 0 || cfg.Engine > aio.EngineThreads && route.Threads > 0 {
				t.Errorf("a forced setting was passed over: %+v", route)
			}
		}
	})
}

func TestRanksShareTheirDiskReads(t *testing.T) {
	testkit.NeedDirectIO(t)
	const ranks, size = 4, 4 * mib
	name := testkit.File(t, testkit.Random(3, size))
	for kind, test := range map[string]struct {
		of         func(rank int64) aio.RowRange
		wantCached int
	}{
		"narrow rows": {func(r int64) aio.RowRange {
			return aio.RowRange{Rows: aio.Rows{Off: r * 64, Size: 64, Stride: 256, Count: size / 256}}
		}, size},
		"wide gaps": {func(r int64) aio.RowRange {
			return aio.RowRange{Rows: aio.Rows{Off: r * 64 * kib, Size: 64 * kib, Stride: 256 * kib, Count: 16}}
		}, size},
		"replicated": {func(int64) aio.RowRange { return aio.RowRange{Rows: aio.Rows{Size: size, Count: 1}, Shared: true} }, size},
		"wide rows": {func(r int64) aio.RowRange {
			return aio.RowRange{Rows: aio.Rows{Off: r * 512 * kib, Size: 512 * kib, Stride: 2 * mib, Count: 2}}
		}, 0},
	} {
		testkit.Evict(t, name)
		before := testkit.DiskBytesRead(t)
		var handles []*aio.Handle
		for rank := range int64(ranks) {
			h, r := handle(t, aio.Config{}), test.of(rank)
			r.File, r.Buf = open(t, h, name), make([]byte, r.Rows.Size*r.Rows.Count)
			h.StartReadRows(t.Context(), []aio.RowRange{r})
			handles = append(handles, h)
		}
		for _, h := range handles {
			check(t, h.Close())
		}
		// The process may read its own code from the disk meanwhile.
		if read := testkit.DiskBytesRead(t) - before; read < size || read > size*3/2 {
			t.Errorf("%s: %d bytes were read from the disk for a file of %d", kind, read, size)
		}
		if cached := testkit.Resident(t, name); cached != test.wantCached {
			t.Errorf("%s: %d bytes are cached, want %d", kind, cached, test.wantCached)
		}
	}
}

func TestRowsLoadNothingBesideThemselves(t *testing.T) {
	testkit.NeedDirectIO(t)
	name, h := testkit.File(t, make([]byte, 24*mib)), handle(t, aio.Config{})
	testkit.Evict(t, name)
	f := open(t, h, name)
	for column := range int64(2) { // the second finds the first's pages
		rows := aio.Rows{Off: mib + column*100, Size: 100, Stride: kib, Count: 6 * kib}
		moves(t, h.StartReadRows(t.Context(), []aio.RowRange{{File: f, Buf: make([]byte, 600*kib), Rows: rows}}), 600*kib)
	}
	if cached := testkit.Resident(t, name); cached != 6*mib {
		t.Errorf("rows that span %d bytes left %d in the cache", 6*mib, cached)
	}
}

func TestRowsOfAShrunkenFile(t *testing.T) {
	data := testkit.Random(4, mib)
	rows := model.Rows{Off: 10, Size: 100, Stride: 256, Count: mib / 256}
	// The first cut leaves the last page in place, where a mapping shows zeros and raises no signal.
	for _, size := range []int{mib - 1000, 5000, 0} {
		name, h := testkit.File(t, data), handle(t, aio.Config{})
		ranges := []aio.RowRange{{File: open(t, h, name), Buf: make([]byte, rows.Size*rows.Count), Rows: aio.Rows(rows)}}
		moves(t, h.StartReadRows(t.Context(), ranges), len(ranges[0].Buf))
		check(t, os.Truncate(name, int64(size)))
		n, err := h.StartReadRows(t.Context(), ranges).Wait()
		testkit.Fails(t, err, io.EOF, name)
		testkit.SameBytes(t, "the rows that are left", ranges[0].Buf[:n], rows.Gather(data[:size]))
	}
}

func TestBadRows(t *testing.T) {
	h := handle(t, aio.Config{})
	f := open(t, h, testkit.File(t, filler(100)))
	for rows, cause := range map[aio.Rows]string{
		{Size: -1, Count: 1}:                               "negative size",
		{Size: 1, Count: -1}:                               "negative size",
		{Off: -1, Size: 1, Count: 1}:                       "offset is negative",
		{Size: 4, Stride: 3, Count: 2}:                     "overlap",
		{Size: 4, Stride: 4, Count: 3}:                     "do not fit",
		{Size: 1 << 32, Stride: 1 << 32, Count: 1 << 32}:   "do not fit",
		{Size: 1, Stride: math.MaxInt64, Count: 3}:         "largest offset",
		{Off: 1 << 62, Size: 1, Stride: 1 << 62, Count: 2}: "largest offset",
	} {
		_, err := h.StartReadRows(t.Context(), []aio.RowRange{{File: f, Buf: make([]byte, 10), Rows: rows}}).Wait()
		testkit.Fails(t, err, fs.ErrInvalid, cause)
	}
}
