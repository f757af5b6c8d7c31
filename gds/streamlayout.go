package gds

import "github.com/penstock-go/penstock/internal/core/hostmem"

const (
	// Each chunk costs its stream a callback, which takes as long as a copy of 4 MiB.
	maxStreamChunkBytes = 16 << 20
	minStreamChunks     = 4
)

// A streamLayout is parts with their places in one lease of staging, in order. None crosses a multiple
// of blockBytes, which is what one worker takes, and a chunk is a whole number of blocks.
type streamLayout struct {
	parts                  []part
	size                   int
	blockBytes, chunkBytes int
}

// layOutStream places as much of parts as fits in the streams' staging, and returns the rest too.
func (h *Handle) layOutStream(parts []part) (l streamLayout, rest []part) {
	room := h.streams.arena.size
	var total int64
	for i := range parts {
		total += parts[i].Len
	}
	// Every worker gets a block, since nothing of a transfer is read until the stream is already waiting.
	share := int(min(total, int64(room))) / h.cfg.IO.Parallelism
	l.blockBytes = min(max(share, smallSlotBytes), h.slotBytes) &^ (hostmem.MaxAlign - 1)
	l.chunkBytes = max(min(maxStreamChunkBytes, room/minStreamChunks)/l.blockBytes, 1) * l.blockBytes

	for i, p := range parts {
		// Aligned as its offset is, a part needs no further copy for direct I/O. That is worth a little room.
		pad := (p.off - int64(l.size)) & (p.file.host.Align - 1)
		if pad <= p.Len/8 && (i == 0 || !p.follows(&parts[i-1])) {
			l.size = min(l.size+int(pad), room)
		}
		for p.Len > 0 {
			if l.size == room {
				return l, append([]part{p}, parts[i+1:]...)
			}
			n := min(p.Len, int64(min(l.blockBytes-l.size%l.blockBytes, room-l.size)))
			placed := p.sub(0, n)
			placed.at, placed.n = l.size, n
			l.parts = append(l.parts, placed)
			l.size += int(n)
			p = p.sub(n, p.Len-n)
		}
	}
	return l, nil
}

// groupBy cuts placed parts wherever they pass a multiple of size.
func groupBy(parts []part, size int) (groups [][]part) {
	first := 0
	for i := range parts {
		if i+1 == len(parts) || parts[i+1].at/size != parts[first].at/size {
			groups = append(groups, parts[first:i+1])
			first = i + 1
		}
	}
	return groups
}
