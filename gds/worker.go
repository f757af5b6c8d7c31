package gds

import (
	"time"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/core/cufileio"
	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/core/route"
	"github.com/penstock-go/penstock/internal/core/track"
)

// maxBatchPieces bounds the small ranges that a worker takes at one time.
const maxBatchPieces = 512

// A worker takes batches from the handle's queue, and sends each part through cuFile or staging.
type worker struct {
	h       *Handle
	stager  stager
	staged  []part
	direct  []part
	jobs    []cufileio.Job
	tally   route.Tally // of the last batch
	reading bool
	shared  bool // the last batch had bytes that go through the page cache for other ranks
	remote  bool // the last batch had a file that is on a server
	standby bool // it only reads, and only beside writes
}

// A part is a piece of a request, with all that it takes to move it.
type part struct {
	track.Piece
	req     *track.Request // for its extras; nil on a stream
	file    *File
	buf     *Buffer       // nil if its bytes do not cross the link
	host    []byte        // the caller's memory, in place of buf
	off     int64         // in the file
	spacing track.Spacing // if it is several rows
	shared  bool
	style   cufileio.Style
	verdict *cufileio.Verdict // of a part for cuFile

	at  int // where it is in the staging buffer
	n   int64
	err error
}

func (p *part) extra() track.Extra {
	if p.req == nil {
		return track.Extra{}
	}
	return p.req.Extra(p.Index)
}

func (p *part) landing() track.Landing { return p.extra().Landing }

// summed reports whether anyone wants the checksums of its bytes.
func (p *part) summed() bool { return p.extra().Sums != nil }

// mapped reports whether its cached bytes are copied out of a mapping: those of a model, and of a long read of a file that
// is open only for reading. Mapped pages would make a write to them more expensive.
func (p *part) mapped() bool {
	return p.req != nil && (p.req.Extras != nil || p.req.Bytes >= longRequestBytes && !p.file.host.Writable)
}

// device returns the address of its first byte.
func (p *part) device() cuda.DevicePtr {
	return p.buf.view().Ptr() + cuda.DevicePtr(p.landing().Place(p.Pos))
}

func (p *part) job(write bool) cufileio.Job {
	job := p.file.registration.Job(p.verdict, write, p.off, p.buf.view(), p.landing().Place(p.Pos), p.Len)
	job.Err = p.refusal()
	return job
}

// sub returns the n bytes that start skip bytes into p, which is not strided.
func (p *part) sub(skip, n int64) part {
	piece := track.Piece{Index: p.Index, Pos: p.Pos + skip, Len: n}
	return part{Piece: piece, req: p.req, file: p.file, buf: p.buf, off: p.off + skip, shared: p.shared, style: p.style, verdict: p.verdict}
}

// work is the life of one worker.
func (h *Handle) work(id int) {
	w := &worker{h: h, standby: id == h.cfg.IO.Parallelism}
	if w.standby && !h.engines.AddStandby() {
		return
	}
	w.stager.init(h, id)
	h.errs[id] = w.run()
}

func (w *worker) run() error {
	batch := track.Batch[[]RowRange]{Pieces: make([]track.Piece, maxBatchPieces)}
	batch.Standby = w.standby
	batch.SingleRows = w.h.cfg.Mode.forcesCuFile()
	for w.h.queue.Take(&batch, true) {
		if batch.Request.Bytes >= longRequestBytes {
			w.stager.files.spread()
		}
		w.moveAll(&batch)
	}
	return w.stager.close()
}

// moveAll moves batch and those after it, until there are no more and all copies have landed.
func (w *worker) moveAll(batch *track.Batch[[]RowRange]) {
	for more := true; more; more = w.h.queue.Take(batch, false) {
		w.move(batch)
		if w.fromDisk() && !w.standby {
			w.readDisk(batch)
		}
	}
	w.stager.drain()
}

// fromDisk reports whether the last batch was a staged read, mostly from the disk. One with shared
// bytes does not count: its time is that of the page cache and of other ranks, and tells the pace nothing.
func (w *worker) fromDisk() bool {
	return w.reading && !w.shared && (w.stager.files.filled || w.tally.Bytes[route.Direct] > w.tally.Bytes[route.Buffered])
}

// readDisk takes batches for as long as they are from the disk, at the handle's pace. Beside a disk the
// copy takes no time, so both buffers are spent on reading.
func (w *worker) readDisk(batch *track.Batch[[]RowRange]) {
	w.stager.drain()
	batch.Double = true
	defer func() { batch.Double = false }()
	// Storage with a server needs every reader, and a trial of fewer would only lose time.
	if w.remote {
		for w.remote && w.fromDisk() && w.h.queue.Take(batch, false) {
			w.move(batch)
		}
		return
	}
	pace := w.h.pace
	pace.join()
	for w.h.queue.Take(batch, false) {
		start := time.Now()
		if w.move(batch); !w.fromDisk() || w.remote {
			break
		}
		if !pace.stay(w.tally.Bytes[route.Direct]+w.tally.Bytes[route.Buffered], time.Since(start)) {
			pace.join()
		}
	}
	pace.leave()
}

func (w *worker) move(b *track.Batch[[]RowRange]) {
	req := b.Request
	w.stager.drainOthers(req)
	w.reading, w.remote, w.shared, w.stager.files.filled = !req.Write, false, false, false
	w.staged, w.direct, w.tally = w.staged[:0], w.direct[:0], route.Tally{}
	for _, piece := range b.Pieces {
		r := b.Payload[piece.Index]
		w.remote = w.remote || r.File.host.Remote()
		e := &req.Extents[piece.Index]
		w.shared = w.shared || e.Shared
		p := part{Piece: piece, req: req, file: r.File, buf: r.Buf, host: r.Host, off: e.FileOffset(piece.Pos), spacing: e.SpacingOf(piece), shared: e.Shared}
		switch {
		case len(r.Host) > 0 && !req.Write:
			w.readToHost(req, p)
		case r.Host != nil || p.extra().Keep != nil:
			w.staged = append(w.staged, p)
		default:
			w.staged, w.direct = divide(p, req.Write, w.staged, w.direct, &w.tally)
		}
		if n := len(w.direct); n == 0 || w.direct[n-1].refusal() == nil { // a refused write must not lengthen the file
			hostio.ReserveFor(r.File.host, req, piece)
		}
	}
	if len(w.direct) > 0 {
		w.moveDirect(req)
	}
	if len(w.staged) > 0 {
		w.stager.move(req, w.staged, b.Double, &w.tally)
	} else {
		w.stager.drain() // only a staged read would end the ones before it
	}
	req.Release(&w.tally)
	clear(w.staged)
	clear(w.direct)
}

// readToHost reads p into the caller's memory, in place of staging unless it lands with gaps or only in part.
func (w *worker) readToHost(req *track.Request, p part) {
	parts := []part{p}
	if !p.extra().Indirect() {
		w.stager.files.move(false, parts, p.host[p.Pos:], &w.tally)
	} else if staging, err := w.stager.lend(); err != nil {
		parts[0].err = err
	} else {
		w.stager.files.move(false, parts, staging, &w.tally)
		req.Deliver(p.Index, p.Pos, staging[:parts[0].n], p.host)
	}
	req.Record(p.Piece, parts[0].n, parts[0].err)
}

// moveDirect gives cuFile its parts. In ModeAuto, what it fails to do is staged.
func (w *worker) moveDirect(req *track.Request) {
	w.jobs = w.jobs[:0]
	for i := range w.direct {
		w.jobs = append(w.jobs, w.direct[i].job(req.Write))
	}
	w.h.cuFile.Move(w.jobs, &w.tally)
	for i := range w.jobs {
		p, job := &w.direct[i], &w.jobs[i]
		if p.summed() {
			if err := w.stager.sumOnGPU(req, p.sub(0, job.N)); err != nil {
				req.Record(p.Piece, 0, err)
				continue
			}
		}
		if p.file.registration.retryStaged(w.h.cfg.Mode, job.Err, &w.tally) {
			req.Record(p.Piece, job.N, nil)
			w.staged = append(w.staged, p.sub(job.N, p.Len-job.N))
		} else {
			req.Record(p.Piece, job.N, job.Err)
		}
	}
	clear(w.jobs)
}
