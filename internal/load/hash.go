package load

import (
	"context"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/track"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tensor"
)

// A fileHasher compares one file with its stated hash. Reads end in any order, and a hash takes bytes in one. So it reads
// them back from the tensors, job by job, before the caller gets those. That needs no buffer for what has come early, and
// hashes the very bytes that are delivered.
type fileHasher struct {
	// The reader uses these as it starts jobs.
	*hashOrder
	file   *storage.Object
	stated FileHash
	last   *hashTask

	// The tasks use these, one after the other.
	sum     hash.Hash
	summing sync.WaitGroup // the hashing of one window, while the other is filled
	windows [2][]byte
}

// A hashTask is one job's part of a file.
type hashTask struct {
	file  int
	parts []hashPart
	final bool
	done  chan struct{}
	err   error
}

// A hashPart is rows of the file, and where they are in memory. A gap is read into memory of its own.
type hashPart struct {
	rows     aio.Rows
	memory   target.Data
	landing  track.Landing
	isGap    bool
	assembly *assembly // nil if the rows continue the file
}

// copiedRows has the CRC of rows as one tensor got them, since another tensor may get the same rows from another answer.
type copiedRows struct {
	rows aio.Rows
	sum  uint32
}

// startHashes has the steps of a job hashed once its request is done. ranges are theirs.
func (r *reader) startHashes(j *job, ranges []target.Read) {
	tasks := map[int]*hashTask{}
	for i, st := range j.steps {
		of := &r.reads[st.read]
		h := r.hashers[of.file]
		if h == nil || of.keep == dropAll {
			continue
		}
		if tasks[of.file] == nil {
			tasks[of.file] = &hashTask{file: of.file, done: make(chan struct{})}
			j.hashes = append(j.hashes, tasks[of.file])
		}
		part := hashPart{rows: st.rows, memory: ranges[i].Into, landing: ranges[i].Landing, assembly: h.assemblies[st.read]}
		if of.keep != nil { // each of its steps has the memory of all
			if st.pos+bytesOf(st.rows) < bytesOf(of.rows) {
				continue
			}
			part.rows = of.delivered()
		}
		h.add(tasks[of.file], part)
	}
	for _, task := range j.hashes {
		h, arrived := r.hashers[task.file], j.request.Done()
		before := h.last
		h.last = task
		r.hashing.Go(func() {
			defer close(task.done)
			task.err = h.run(r.ctx, task, before, arrived)
			task.parts = nil
		})
	}
}

// add appends a part to a task, with the gaps that are due before and after it.
func (h *fileHasher) add(task *hashTask, part hashPart) {
	addGaps := func(before int64, a *assembly) {
		for ; len(h.gaps) > 0 && h.gaps[0].start < before; h.gaps = h.gaps[1:] {
			for at, end := h.gaps[0].start, h.gaps[0].end; at < end; at += stepBytes {
				task.parts = append(task.parts, hashPart{rows: aio.Rows{Off: at, Size: min(stepBytes, end-at), Count: 1}, isGap: true, assembly: a})
			}
		}
	}
	if a := part.assembly; a != nil {
		addGaps(a.start, nil)
		addGaps(a.end, a)
	} else {
		addGaps(part.rows.Off, nil)
	}
	task.parts = append(task.parts, part)
	if h.bytes -= bytesOf(part.rows); h.bytes == 0 {
		addGaps(h.stated.Size, nil)
		task.final = true
	}
}

func (h *fileHasher) run(ctx context.Context, task, before *hashTask, arrived <-chan struct{}) error {
	var gaps errgroup.Group
	gaps.SetLimit(16)
	for i := range task.parts {
		if part := &task.parts[i]; part.isGap {
			part.memory.Host = make([]byte, part.rows.Size)
			gaps.Go(func() error { return h.file.ReadAgain(ctx, part.memory.Host, part.rows.Off) })
		}
	}
	err := gaps.Wait()
	<-arrived
	if before != nil {
		if <-before.done; before.err != nil {
			return before.err
		}
	}
	defer h.summing.Wait()
	for i := 0; i < len(task.parts) && err == nil; i++ {
		if ctx.Err() != nil {
			return track.Cancelled(ctx)
		}
		err = h.take(task.parts[i])
	}
	if h.summing.Wait(); err == nil && task.final {
		err, h.windows = h.stated.Compare(h.sum.Sum(nil)), [2][]byte{}
	}
	switch {
	case errors.Is(err, tensor.ErrChecksum) && h.file.Local():
		return fmt.Errorf("%s: %w. The cached copy is damaged: 'penstock pull --recheck' repairs it", h.file.Name(), err)
	case err != nil:
		return fmt.Errorf("%s: %w", h.file.Name(), err)
	}
	return nil
}

func (h *fileHasher) take(part hashPart) error {
	a := part.assembly
	if a == nil {
		return h.readBack(part, h.write)
	}
	if a.buffer == nil {
		a.buffer = make([]byte, a.end-a.start)
	}
	h.summing.Wait() // the windows are about to be filled without a write between
	var pos int64
	err := h.readBack(part, func(packed []byte) {
		a.eachRow(part.rows, pos, int64(len(packed)), func(row []byte) { packed, pos = packed[copy(row, packed):], pos+int64(len(row)) })
	})
	if err != nil || part.isGap {
		return err
	}
	a.copied = append(a.copied, copiedRows{part.rows, a.sumOf(part.rows)})
	if a.missing -= bytesOf(part.rows); a.missing > 0 {
		return nil
	}
	for _, c := range a.copied {
		if a.sumOf(c.rows) != c.sum {
			return fmt.Errorf("the bytes at offset %d were read twice, and differ: %w", c.rows.Off, tensor.ErrChecksum)
		}
	}
	h.sum.Write(a.buffer)
	a.buffer, a.copied = nil, nil
	return nil
}

// eachRow visits the places in the buffer of n packed bytes of rows, from pos on.
func (a *assembly) eachRow(rows aio.Rows, pos, n int64, visit func([]byte)) {
	for end := pos + n; pos < end; {
		size := min(rows.Size-pos%rows.Size, end-pos)
		visit(a.buffer[rows.Off-a.start+pos/rows.Size*rows.Stride+pos%rows.Size:][:size])
		pos += size
	}
}

func (a *assembly) sumOf(rows aio.Rows) (sum uint32) {
	a.eachRow(rows, 0, bytesOf(rows), func(row []byte) { sum = crc32.Update(sum, crc32.IEEETable, row) })
	return sum
}

// write hashes p in the background, after all that came before it.
func (h *fileHasher) write(p []byte) {
	if h.summing.Wait(); len(p) < 256<<10 {
		h.sum.Write(p)
	} else {
		h.summing.Go(func() { h.sum.Write(p) })
	}
}

// readBack visits the packed bytes of a part in order. Each slice lasts until the second visit after it.
func (h *fileHasher) readBack(part hashPart, visit func([]byte)) error {
	const windowBytes = 4 << 20
	total, landing := bytesOf(part.rows), part.landing
	if part.memory.GPU == nil && !landing.Strided() {
		visit(part.memory.Host[:total])
		return nil
	}
	for pos := int64(0); pos < total; {
		from := landing.Place(pos)
		source, err := part.memory.Slice(from, min(windowBytes, landing.Place(total-1)+1-from))
		if err != nil {
			return err
		}
		h.windows[0], h.windows[1] = h.windows[1], h.windows[0]
		if int64(len(h.windows[0])) < source.Len() {
			h.windows[0] = make([]byte, min(2*source.Len(), windowBytes))
		}
		window, rows := h.windows[0][:source.Len()], source.Host
		if source.GPU != nil {
			if rows, err = window, source.GPU.CopyTo(window); err != nil {
				return err
			}
		}
		n := len(window)
		if landing.Strided() {
			n = 0
			// Only the rows are touched: the gaps between them may belong to a tensor that is being written.
			for at := int64(0); pos+int64(n) < total && at < source.Len(); at = landing.Place(pos+int64(n)) - from {
				n += copy(window[n:], rows[at:min(at+landing.RestOfRow(pos+int64(n)), source.Len())])
			}
		}
		visit(window[:n])
		pos += int64(n)
	}
	return nil
}
