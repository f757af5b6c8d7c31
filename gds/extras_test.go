//go:build linux

package gds

import (
	"path/filepath"
	"testing"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/crc"
	"github.com/penstock-go/penstock/internal/core/track"
	"github.com/penstock-go/penstock/internal/testkit"
)

// wholeBlocks checks the blocks that are whole against the file's data, and reports whether all are.
func wholeBlocks(t *testing.T, sums *crc.Blocks, data []byte) (all bool) {
	t.Helper()
	all = true
	for i := range sums.Count() {
		off, size := sums.Block(i)
		sum, whole := sums.Sum(i)
		if whole && sum != crc.Of(data[off:][:size]) {
			t.Errorf("block %d has the wrong sum", i)
		}
		all = all && whole
	}
	return all
}

func TestSumsOnEveryPath(t *testing.T) {
	data := testkit.Random(1, mib+77)
	grid := crc.Grid{Off: 5, Size: mib + 72, BlockBytes: 64 * kib}
	eachMode(t, func(t *testing.T, mode Mode, path Path) {
		h, name := handle(t, small(mode)), filepath.Join(t.TempDir(), "file")
		f, err := h.Create(name)
		check(t, err)
		buf := upload(t, h, data[5:])
		for _, write := range []bool{true, false} {
			sums := crc.NewBlocks(grid)
			spec := track.Spec{Write: write, Extras: []track.Extra{{Sums: sums}}}
			moves(t, h.start(t.Context(), spec, asRows(Range{f, buf, 5})), mib+72)
			if !wholeBlocks(t, sums, data) {
				t.Errorf("on the path %s, with write %t, some blocks were not summed", path, write)
			}
			check(t, f.Sync())
			testkit.Evict(t, name)
		}
	})
}

func TestLandingWithGaps(t *testing.T) {
	const rows, size, stride, skip = 90, 5000, 7001, 33
	data := testkit.Random(1, rows*size-skip-9)
	want := filler(rows * stride)
	for i, b := range data {
		want[(i+skip)/size*stride+(i+skip)%size] = b
	}
	name := testkit.File(t, data)
	extra := track.Extra{Landing: track.Landing{Spacing: track.Spacing{Size: size, Stride: stride}, Skip: skip}}
	eachMode(t, func(t *testing.T, mode Mode, _ Path) {
		h := handle(t, small(mode))
		f, all := open(t, h, name), aio.Rows{Size: int64(len(data)), Count: 1}
		ranges := []RowRange{{File: f, Buf: upload(t, h, filler(len(want))), Rows: all}, {File: f, Host: filler(len(want)), Rows: all}}
		testkit.Evict(t, name)
		_, err := h.start(t.Context(), track.Spec{Extras: []track.Extra{extra, extra}}, ranges).Wait()
		check(t, err)
		holds(t, ranges[0].Buf, want)
		testkit.SameBytes(t, "host", ranges[1].Host, want)
	})
}

func TestJoinedWriteFromBothMemories(t *testing.T) {
	data := testkit.Random(1, 3*mib)
	eachMode(t, func(t *testing.T, mode Mode, _ Path) {
		h, name := handle(t, small(mode)), filepath.Join(t.TempDir(), "file")
		f, err := h.Create(name)
		check(t, err)
		sums, spec := crc.NewBlocks(crc.Grid{Size: 3 * mib, BlockBytes: 64 * kib}), track.Spec{Write: true}
		var ranges []RowRange
		var off int64
		for i, size := range []int64{7, 100, 9, mib + 1, mib, mib - 117} {
			r := RowRange{File: f, Host: data[off:][:size], Rows: aio.Rows{Off: off, Size: size, Count: 1}}
			if i == 1 || i == 4 {
				r.Buf, r.Host = upload(t, h, r.Host), nil
			}
			ranges, spec.Extras, off = append(ranges, r), append(spec.Extras, track.Extra{Sums: sums}), off+size
		}
		_, err = h.start(t.Context(), spec, ranges).Wait()
		check(t, err)
		check(t, f.Sync())
		testkit.FileHolds(t, name, data)
		if !wholeBlocks(t, sums, data) {
			t.Error("some blocks were not summed")
		}
	})
}
