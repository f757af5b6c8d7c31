//go:build linux

package gds

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"testing"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/model"
)

func TestRowsAreExact(t *testing.T) {
	data := testkit.Random(1, 2*mib+77)
	name := testkit.File(t, data)
	eachMode(t, func(t *testing.T, mode Mode, path Path) {
		all := model.RandomRows(2, 40, int64(len(data)))
		if mode.forcesCuFile() { // each row is a call
			for i := range all {
				all[i].Count = min(all[i].Count, 50)
			}
		}
		h := handle(t, small(mode))
		f := open(t, h, name)
		testkit.Evict(t, name)
		for range 2 { // the second time, the narrow rows are cached
			var ranges []RowRange
			for i, r := range all {
				rr := RowRange{File: f, Host: filler(int(r.Size*r.Count) + 3), Rows: aio.Rows(r)}
				if i%4 > 0 {
					rr.Buf, rr.Host = upload(t, h, rr.Host), nil
				}
				ranges = append(ranges, rr)
			}
			request := h.StartReadRows(t.Context(), ranges)
			var toGPU int64
			for i, result := range request.Results() {
				want, room := all[i].Gather(data), int(all[i].Size*all[i].Count)
				if result.N != int64(len(want)) || errors.Is(result.Err, io.EOF) != (len(want) < room) {
					t.Fatalf("%+v gave %+v, want %d bytes", all[i], result, len(want))
				}
				if want = slices.Concat(want, filler(room+3-len(want))); ranges[i].Buf == nil {
					testkit.SameBytes(t, fmt.Sprintf("%+v", all[i]), ranges[i].Host, want)
				} else {
					holds(t, ranges[i].Buf, want)
					toGPU += result.N
				}
			}
			route := request.Route()
			if route.Direct+route.Compat+route.Staged != toGPU || mode.forcesCuFile() && (route.Staged > 0 || route.Path() != path) {
				t.Errorf("%d bytes reached the GPU by %+v", toGPU, route)
			}
		}
	})
}

func TestRowsTakeOneKindOfMemory(t *testing.T) {
	needGPU(t)
	h := handle(t, small(ModeStaged))
	f, rows := open(t, h, testkit.File(t, filler(10))), aio.Rows{Size: 1, Count: 1}
	results := h.StartReadRows(t.Context(), []RowRange{
		{File: f, Rows: rows},
		{File: f, Rows: rows, Buf: upload(t, h, filler(1)), Host: filler(1)},
	}).Results()
	testkit.Fails(t, results[0].Err, fs.ErrInvalid, "nil")
	testkit.Fails(t, results[1].Err, fs.ErrInvalid, "both")
}
