package aio

import (
	"context"

	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/core/track"
)

// Rows are Count runs of Size bytes in a file. The first starts at Off, and each next one Stride bytes after
// the start of the one before: some columns of a matrix, for example. A plain range has Count 1, and needs no Stride.
type Rows struct{ Off, Size, Stride, Count int64 }

// A RowRange is rows of a file and the buffer that they land in, packed, from its start.
type RowRange struct {
	File *File
	Buf  []byte
	Rows Rows
	// Shared says that other processes of this machine read the same bytes. [CacheAuto] then reads them
	// through the page cache, so that the disk is read once. It always does so for rows below 256 KiB that
	// have gaps, which are taken to be other ranks' rows.
	Shared bool
}

// StartReadRows is [Handle.StartReadRanges] for rows. Counts are of packed bytes. Rows that overlap or do
// not fit their buffer fail with [fs.ErrInvalid].
//
// Small plain ranges that follow each other in a file are read together, so that an error of the disk in
// one can fail those behind it.
func (h *Handle) StartReadRows(ctx context.Context, ranges []RowRange) *Request {
	return h.startRows(ctx, track.Spec{}, ranges)
}

func (h *Handle) startRows(ctx context.Context, spec track.Spec, ranges []RowRange) *Request {
	spec.JoinNeighbours, spec.Extents = true, make([]track.Extent, len(ranges))
	b := binding{local: make([]hostio.Range, len(ranges))}
	for i, r := range ranges {
		spec.SetRows(i, track.Rows(r.Rows), int64(len(r.Buf)), r.Shared)
		b.add(i, &spec.Extents[i], r.File, r.Buf)
	}
	return h.push(ctx, spec, b)
}
