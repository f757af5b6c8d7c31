package gds

import (
	"context"
	"slices"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/track"
)

// A RowRange is rows of a file and the memory that they land in, packed, from its start: Buf on the GPU,
// or else Host. Bytes for Host take no [Path], whatever the [Mode], and count only in [Route.IO].
type RowRange struct {
	File *File
	Buf  *Buffer
	Host []byte
	Rows aio.Rows
	// Shared is that of [aio.RowRange]. What goes through the page cache is staged, unless the mode forces cuFile.
	Shared bool
}

// StartReadRows is [aio.Handle.StartReadRows] for this handle. Narrow rows are gathered in staging memory,
// and cross the link packed. [ModeDirect] and [ModeCuFile] give each row to cuFile, which is slow for narrow ones.
func (h *Handle) StartReadRows(ctx context.Context, ranges []RowRange) *Request {
	return h.start(ctx, track.Spec{}, slices.Clone(ranges))
}

// asRows returns a copy of ranges in the general form.
func asRows(ranges ...Range) []RowRange {
	all := make([]RowRange, len(ranges))
	for i, r := range ranges {
		all[i] = RowRange{File: r.File, Buf: r.Buf, Rows: aio.Rows{Off: r.Off, Size: r.Buf.Len(), Count: 1}}
	}
	return all
}
