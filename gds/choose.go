package gds

import (
	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/pagecache"
	"github.com/penstock-go/penstock/internal/core/route"
)

var (
	noteCached    = &route.Fallback{Reason: route.Cached, Detail: "the data is in the page cache, so it was not read from the disk again"}
	noteBuffered  = &route.Fallback{Reason: route.Cached, Detail: "CacheBuffered asks for the page cache, which DMA bypasses"}
	noteShared    = &route.Fallback{Reason: route.Cached, Detail: "ranks share these bytes through the page cache, which DMA bypasses"}
	noteRows      = &route.Fallback{Reason: route.Unaligned, Detail: "narrow rows are gathered in staging memory"}
	noteUnaligned = &route.Fallback{Reason: route.Unaligned, Detail: "the unaligned ends of a write are staged, and go through the page cache"}
)

// divide appends the parts of p to staged and to direct, which is for cuFile, and notes why in t.
func divide(p part, write bool, staged, direct []part, t *route.Tally) (_, _ []part) {
	h := p.file.h
	if h.cfg.Mode == ModeStaged {
		return append(staged, p), direct
	}
	if h.cfg.Mode == ModeAuto {
		if why := avoidCuFile(&p, write); why != nil {
			t.Note(why)
			return append(staged, p), direct
		}
	}
	if !write {
		return staged, append(direct, p)
	}
	// cuFile would read, modify and write a block that p only shares, and undo a neighbour's write.
	mask := p.file.host.WriteAlign() - 1
	head := min(-p.off&mask, p.Len)
	body := (p.Len - head) &^ mask
	if head > 0 {
		staged = append(staged, p.sub(0, head))
	}
	if body > 0 {
		direct = append(direct, p.sub(head, body))
	}
	if tail := p.Len - head - body; tail > 0 {
		staged = append(staged, p.sub(head+body, tail))
	}
	if body < p.Len {
		t.Note(noteUnaligned)
	}
	return staged, direct
}

// avoidCuFile returns why ModeAuto stages p, or nil. The cheap questions come first, as the last one
// opens cuFile.
func avoidCuFile(p *part, write bool) *route.Fallback {
	h := p.file.h
	switch {
	case h.noDMA != nil:
		return h.noDMA
	case h.cfg.IO.Cache == aio.CacheBuffered:
		return noteBuffered
	case p.shared && h.cfg.IO.Cache == aio.CacheAuto:
		return noteShared
	case p.spacing.Strided():
		return noteRows
	case !write && h.cfg.IO.Cache == aio.CacheAuto:
		// Staging reads only the missing pages of a part that is partly cached.
		if state, n := p.file.host.Cache.Run(p.off, p.Len); state == pagecache.Cached || n < p.Len {
			return noteCached
		}
	}
	return p.file.cuFile().fallback.Load()
}
