package cufileio

import (
	"time"

	"github.com/penstock-go/penstock/csrc/cufile"
)

const (
	maxBatchEntries = BounceBuffers // so each entry must fit in one
	// Fewer ranges than this are quicker as blocking calls.
	minBatchEntries = 4
	// A batch that completes nothing for this long is cancelled.
	maxBatchStall = 30 * time.Second
)

// batch tries the small jobs through cuFile's batches, and advances their counts. Blocking calls do
// whatever is left, and so give each failure its proper error. The context is current.
func (s *Session) batch(jobs []Job) {
	// Blocking calls beside another worker's batch are better than waiting for it.
	if len(jobs) < minBatchEntries || !s.batching.TryLock() {
		return
	}
	defer s.batching.Unlock()
	limit := min(maxBatchEntries, s.props.MaxBatchEntries)
	if s.batcher == nil && !s.noBatches {
		var err error
		if s.batcher, err = s.Lib.NewBatch(limit); err != nil {
			s.batcher, s.noBatches = nil, true
		}
	}
	var room [maxBatchEntries]cufile.BatchEntry
	for next := 0; next < len(jobs) && !s.noBatches; {
		entries, first := room[:0], &jobs[next]
		// The writes of one batch are to one file, whose turnstile they pass together.
		for ; next < len(jobs) && len(entries) < limit && (!first.Write || jobs[next].file == first.file); next++ {
			if rest := jobs[next].Rest(); rest.Size > 0 && jobs[next].batchable(rest) {
				rest.Tag = uint64(next)
				entries = append(entries, rest)
			}
		}
		if len(entries) == 0 {
			continue
		}
		first.guarded(func() {
			if !runBatch(s.batcher, entries, jobs) {
				s.batcher, s.noBatches = nil, true
			}
		})
	}
}

// batchable reports whether a batch would take the same path as blocking calls, on the same threads.
func (j *Job) batchable(rest cufile.BatchEntry) bool {
	if _, direct := j.file.host.Descriptor(); !j.Unfinished() || !BatchesInline(rest, direct) {
		return false
	}
	batched := j.file.Verdict(Call{j.Write, Batched})
	return batched.Path == j.verdict.Path && batched.Likely == j.verdict.Likely
}

// runBatch advances the jobs that entries are tagged with. If the batch does not end, it destroys it.
func runBatch(batch cufile.Batch, entries []cufile.BatchEntry, jobs []Job) (usable bool) {
	if !TakeBounces(len(entries)) {
		return true
	}
	defer ReturnBounces(len(entries))
	var events [maxBatchEntries]cufile.BatchEvent
	err := batch.Submit(entries)
	left := len(entries)
	for progress := time.Now(); err == nil && left > 0 && time.Since(progress) < maxBatchStall; {
		var n int
		if n, err = batch.Status(1, events[:left], time.Second); n > 0 {
			progress = time.Now()
		}
		left -= n
		for _, e := range events[:n] {
			if e.Err == nil && e.Bytes > 0 && e.Tag < uint64(len(jobs)) {
				jobs[e.Tag].advance(e.Bytes)
			}
		}
	}
	if left > 0 {
		_ = batch.Cancel() // Destroy ends the entries either way
		batch.Destroy()
	}
	return left == 0
}
