package gds

import (
	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/cufileio"
	"github.com/penstock-go/penstock/internal/core/pagecache"
	"github.com/penstock-go/penstock/internal/core/route"
)

var (
	noteCached    = &route.Fallback{Reason: route.Cached, Detail: "the data is in the page cache, so it was not read from the disk again"}
	noteBuffered  = &route.Fallback{Reason: route.Cached, Detail: "CacheBuffered asks for the page cache, which DMA bypasses"}
	noteShared    = &route.Fallback{Reason: route.Cached, Detail: "ranks share these bytes through the page cache, which DMA bypasses"}
	noteRows      = &route.Fallback{Reason: route.Unaligned, Detail: "narrow rows are gathered in staging memory"}
	noteSmall     = &route.Fallback{Reason: route.NoDMA, Detail: "posix_gds_min_kb in cufile.json keeps calls of this size from DMA"}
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
	p.verdict = p.file.registration.Verdict(cufileio.Call{Write: write, Style: p.style})
	if why := avoidHostPath(&p, write); why != nil {
		t.Note(why)
		return append(staged, p), direct
	}
	if !write || p.refusal() != nil {
		return staged, append(direct, p)
	}
	// cuFile would read, modify and write a block that p only shares, and undo a neighbour's write.
	head, body := p.alignedBody()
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

// avoidHostPath returns why p is staged in the light of its verdict, or nil. Our own pipeline is faster than
// cuFile's way through the host.
func avoidHostPath(p *part, write bool) *route.Fallback {
	mode, v := p.file.h.cfg.Mode, p.verdict
	switch {
	case mode == ModeCuFile || p.refusal() != nil:
		return nil
	case v.Fallback != nil && !v.Likely:
		return v.Fallback
	case v.POSIXMaxBytes == 0:
		return nil
	}
	call := p.file.host.Present(p.off, p.Len)
	if write {
		_, call = p.alignedBody()
	}
	if call <= v.POSIXMaxBytes {
		return noteSmall
	}
	return nil
}

// refusal is the error of a part that ModeDirect cannot move by DMA.
func (p *part) refusal() error {
	if p.file.h.cfg.Mode == ModeDirect && p.verdict.Doubt != nil {
		return unavailable(ModeDirect, p.verdict.Doubt)
	}
	return nil
}

// alignedBody returns the bytes of a write before its first whole block, and those of its whole blocks.
func (p *part) alignedBody() (head, body int64) {
	mask := p.file.host.WriteAlign() - 1
	head = min(-p.off&mask, p.Len)
	return head, (p.Len - head) &^ mask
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
	case p.spacing.Strided() || p.landing().Strided():
		return noteRows
	case !write && h.cfg.IO.Cache == aio.CacheAuto:
		// Staging reads only the missing pages of a part that is partly cached.
		if state, n := p.file.host.Cache.Run(p.off, p.Len); state == pagecache.Cached || n < p.Len {
			return noteCached
		}
	}
	return p.file.cuFile().fallback.Load()
}
