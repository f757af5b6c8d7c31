package gds

import (
	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/core/hostmem"
)

// follows reports whether p starts in its file where prev ends, so that one operation can move both.
func (p *part) follows(prev *part) bool {
	return p.file == prev.file && p.off == prev.off+prev.Len &&
		p.shared == prev.shared && !p.spacing.Strided() && !prev.spacing.Strided()
}

// followsOnGPU reports whether p starts in GPU memory where prev ends.
func (p *part) followsOnGPU(prev *part) bool {
	return p.buf != nil && prev.buf != nil && p.device() == prev.device()+cuda.DevicePtr(prev.Len)
}

// layOut gives each part its place in a staging buffer of size bytes, in which together they fit.
// Parts that touch, in the file or on the GPU, touch there too, so that one call moves them. Any other
// is aligned as its offset is, room permitting, so that direct I/O needs no further copy.
func layOut(parts []part, size int) {
	slack := int64(size)
	for i := range parts {
		slack -= parts[i].Len
	}
	var at int64
	for i := range parts {
		p := &parts[i]
		touches := i > 0 && (p.follows(&parts[i-1]) || p.followsOnGPU(&parts[i-1]))
		if pad := (p.off - at) & (p.file.host.Align - 1); !touches && pad <= slack {
			at += pad
			slack -= pad
		}
		p.at = int(at)
		at += p.Len
	}
}

// appendCopies appends the copies that move the first n bytes of each part. Of a part that keeps only some rows, it first
// packs those in the staging.
func appendCopies(copies []cuda.Copy, parts []part, staging []byte) []cuda.Copy {
	var lastBuf *Buffer
	for _, p := range parts {
		bytes := staging[p.at:][:p.n]
		if p.req != nil {
			p.Pos, bytes = p.req.Pack(p.Index, p.Pos, bytes)
			p.n = int64(len(bytes))
		}
		if p.n == 0 || p.buf == nil {
			continue
		}
		next := cuda.Copy{Device: p.device(), Host: hostmem.Address(bytes), Len: p.n}
		switch last := len(copies) - 1; {
		case p.landing().Strided():
			copies = appendRows(copies, &p, next.Host)
		// One copy cannot span two allocations, even if they touch.
		case lastBuf != nil && p.buf.view().SameAllocation(lastBuf.view()) && continues(copies[last], next):
			copies[last].Len += next.Len
		default:
			copies = append(copies, next)
		}
		lastBuf = p.buf
	}
	return copies
}

func continues(last, next cuda.Copy) bool {
	return last.Rows <= 1 && last.Device+cuda.DevicePtr(last.Len) == next.Device && last.Host+uintptr(last.Len) == next.Host
}

// appendRows appends the copies of a part that lands with gaps: one for all its whole rows, and one for each end.
func appendRows(copies []cuda.Copy, p *part, host uintptr) []cuda.Copy {
	l := p.landing()
	for pos, end := p.Pos, p.Pos+p.n; pos < end; {
		next := cuda.Copy{Device: p.buf.view().Ptr() + cuda.DevicePtr(l.Place(pos)), Host: host + uintptr(pos-p.Pos)}
		next.Len, next.Rows = min(l.RestOfRow(pos), end-pos), 1
		if next.Len == l.Size && l.Stride <= cuda.MaxPitch {
			next.Rows, next.Pitch = (end-pos)/l.Size, l.Stride
		}
		copies = append(copies, next)
		pos += next.Len * next.Rows
	}
	return copies
}
