package gds

import (
	"time"

	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/core/gpu"
)

const (
	maxBatchEntries = gpu.BounceBuffers // so each entry must fit in one
	// Fewer ranges than this are quicker as blocking calls.
	minBatchEntries = 4
	// A batch that completes nothing for this long is cancelled.
	batchPatience = 30 * time.Second
)

// batch tries the small parts through cuFile's batches, and advances their counts. Blocking calls do
// whatever is left, and so give each failure its proper error. The context is current.
func (s *session) batch(write bool, parts []part) {
	// Blocking calls beside another worker's batch are better than waiting for it.
	if len(parts) < minBatchEntries || !s.batching.TryLock() {
		return
	}
	defer s.batching.Unlock()
	limit := min(maxBatchEntries, s.props.MaxBatchEntries)
	if s.batcher == nil && !s.noBatches {
		var err error
		if s.batcher, err = s.lib.NewBatch(limit); err != nil {
			s.batcher, s.noBatches = nil, true
		}
	}
	var room [maxBatchEntries]cufile.BatchEntry
	for next := 0; next < len(parts) && !s.noBatches; {
		entries, file := room[:0], parts[next].file
		// The writes of one batch are to one file, whose turnstile they pass together.
		for ; next < len(parts) && len(entries) < limit && (!write || parts[next].file == file); next++ {
			p := &parts[next]
			size := p.Len
			if !write {
				size = p.file.host.Present(p.off, p.Len)
			}
			if size > 0 && size <= gpu.BounceBytes {
				base, at := p.buf.view().Address(p.Pos)
				entries = append(entries, cufile.BatchEntry{
					Write: write, File: p.file.registration.handle, Base: base, Size: size, FileOffset: p.off, BufferOffset: at, Tag: uint64(next),
				})
			}
		}
		switch {
		case len(entries) == 0:
		case write:
			file.host.WriteViaGPU(func() { s.runBatch(write, entries, parts) })
		default:
			s.runBatch(write, entries, parts)
		}
	}
}

func (s *session) runBatch(write bool, entries []cufile.BatchEntry, parts []part) {
	if !gpu.TakeBounces(len(entries)) {
		return
	}
	defer gpu.ReturnBounces(len(entries))
	var events [maxBatchEntries]cufile.BatchEvent
	err := s.batcher.Submit(entries)
	left := len(entries)
	for progress := time.Now(); err == nil && left > 0 && time.Since(progress) < batchPatience; {
		var n int
		if n, err = s.batcher.Status(1, events[:left], time.Second); n > 0 {
			progress = time.Now()
		}
		left -= n
		for _, e := range events[:n] {
			if e.Err == nil && e.Bytes > 0 && e.Tag < uint64(len(parts)) {
				parts[e.Tag].advance(write, e.Bytes)
			}
		}
	}
	if left > 0 {
		_ = s.batcher.Cancel() // Destroy ends the entries either way
		s.batcher.Destroy()
		s.batcher, s.noBatches = nil, true
	}
}
