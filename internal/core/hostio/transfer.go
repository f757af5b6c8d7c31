package hostio

import (
	"errors"
	"io"
	"syscall"
	"time"

	"github.com/penstock-go/penstock/internal/core/engine"
	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/core/pagecache"
	"github.com/penstock-go/penstock/internal/core/route"
	"github.com/penstock-go/penstock/internal/core/track"
)

// A Transfer moves one chunk, in as many steps as alignment, the cache and short counts demand.
type Transfer struct {
	File  *File
	Write bool
	Buf   []byte
	Off   int64
	// Spacing is that of a read of several whole rows.
	Spacing track.Spacing
	// Shared has CacheAuto read through the page cache.
	Shared bool
	// Fill is that of [track.Extra].
	Fill track.Stretch
	// Map has a plain range copied out of a mapping of the file, where it is cached. Rows always are.
	Map bool
	// Uncached has that copy bypass the processor's caches, for a Buf that will not be read soon.
	Uncached bool
	// Urgent is set if a CUDA stream is held until the transfer ends.
	Urgent bool
	// KeepP has cached bytes read without offering the goroutine's P to others.
	KeepP bool

	N     int // bytes moved, from the start of Buf
	Err   error
	Tally route.Tally
	// Filled is set if the transfer has waited for the disk to fill the page cache.
	Filled bool

	step          step
	bounce        bounce
	mustBounce    bool  // the kernel cannot do DMA to Buf
	unmappedUntil int64 // bytes before this offset have had their try through the mapping
	stalls        int   // steps in a row that moved nothing
}

// A step is one system call, or one copy from the mapped file.
type step struct {
	op      engine.Op
	direct  bool
	bounced bool
	mapped  bool
	cached  bool // a buffered read that is known not to wait
	skip    int  // bytes at the start of op.Buf that the caller did not ask for
	want    int
}

const (
	// Up to this size, one read and a copy beat separate reads of the unaligned ends.
	wholeBounceBytes = 256 << 10
	maxStalls        = 1000
)

func address(b []byte) int64 { return int64(hostmem.Address(b)) }

var (
	noteSampled   = &route.Fallback{Reason: route.ResidencyUnknown, Detail: "the kernel does not say what is cached of a file that the caller cannot write, so pages were sampled"}
	noteUnknown   = &route.Fallback{Reason: route.ResidencyUnknown, Detail: "the kernel does not say what is cached of this file, so it was read through the cache"}
	noteUnaligned = &route.Fallback{Reason: route.Unaligned, Detail: "the unaligned ends of a write go through the page cache"}
)

func (t *Transfer) finished() bool { return t.Err != nil || t.N == len(t.Buf) }

// plan chooses the next step. ownCopy says that no engine is forced on what is cached.
func (t *Transfer) plan(ownCopy bool) {
	switch {
	case ownCopy && t.planMapped():
	case t.Spacing.Strided():
		t.planRows()
	case ownCopy && t.fills() && !t.File.Remote():
		// A read fills small pages, which would keep the next huge page from being loaded as one.
		off, n := t.inHugePage()
		t.planRange(t.Buf[t.N:][:n], off)
	default:
		t.planRange(t.Buf[t.N:], t.Off+int64(t.N))
	}
}

// planRange chooses a step that moves some of rest, at off.
func (t *Transfer) planRange(rest []byte, off int64) {
	f := t.File
	t.planBuffered(rest, off)
	if f.mode == CacheBuffered || f.mode == CacheAuto && t.Shared {
		return
	}
	if refusal := f.refusal.Load(); refusal != nil {
		t.Tally.Note(refusal)
	} else if t.Write {
		t.planWrite(rest, off)
	} else {
		t.planRead(rest, off)
	}
}

func (t *Transfer) planBuffered(buf []byte, off int64) {
	t.step = step{op: engine.Op{File: &t.File.buffered, Write: t.Write, Buf: buf, Off: off}, want: len(buf)}
}

func (t *Transfer) planRead(rest []byte, off int64) {
	f, n := t.File, int64(len(rest))
	if f.mode == CacheAuto {
		var state pagecache.State
		if state, n = f.Cache.Run(off, n); state == pagecache.Unknown {
			t.Tally.Note(noteUnknown)
			f.resumeReadAhead()
		} else if f.Cache.Sampled() {
			t.Tally.Note(noteSampled)
		}
		if state != pagecache.Cold || t.fills() {
			t.Filled = t.Filled || state == pagecache.Cold
			t.step.cached = state == pagecache.Cached && !f.Cache.Sampled()
			t.step.op.Buf, t.step.want = rest[:n], int(n)
			return
		}
	}
	mask := f.align.Read - 1
	skip, head := off&mask, -off&mask
	inPlace := t.canDMA(address(rest) + head)
	// A direct read overwrites its buffer beyond the end of the file, so the last block is bounced.
	if present := f.Present(off, n); present > 0 {
		n = present
	} else {
		inPlace = false
	}
	switch {
	case inPlace && skip == 0 && (n&mask == 0 || n > wholeBounceBytes):
		t.goDirect(rest[:n&^mask])
		return
	case inPlace && n > wholeBounceBytes:
		n = head
	default:
		n = min(n, bounceBytes-skip)
	}
	t.planBounced(off, n)
}

// planBounced chooses a direct read of the whole blocks around n bytes at off.
func (t *Transfer) planBounced(off, n int64) {
	mask := t.File.align.Read - 1
	skip := off & mask
	t.step = step{op: engine.Op{Off: off - skip}, skip: int(skip)}
	t.goDirect(t.bounceBuffer((skip + n + mask) &^ mask))
	t.step.want = int(n)
}

func (t *Transfer) planWrite(rest []byte, off int64) {
	mask, n := t.File.align.Write-1, int64(len(rest))
	head := -off & mask
	switch {
	case head > 0 || n <= mask:
		if head > 0 {
			n = min(n, head)
		}
		t.step.op.Buf, t.step.want = rest[:n], int(n)
		t.Tally.Note(noteUnaligned)
	case t.canDMA(address(rest)):
		t.goDirect(rest[:n&^mask])
	default:
		t.goDirect(t.bounceBuffer(min(n&^mask, bounceBytes)))
		copy(t.step.op.Buf, rest)
	}
}

// waits reports whether the step may spend its time on something other than a copy.
func (t *Transfer) waits() bool {
	s := &t.step
	return s.direct || t.File.Remote() && !t.Write && !s.cached && !s.mapped
}

func (t *Transfer) canDMA(addr int64) bool { return !t.mustBounce && addr&(t.File.align.Memory-1) == 0 }

func (t *Transfer) goDirect(buf []byte) {
	t.step.direct, t.step.op.File, t.step.op.Buf, t.step.want = true, &t.File.direct, buf, len(buf)
}

func (t *Transfer) bounceBuffer(n int64) []byte {
	t.step.bounced = true
	return t.bounce.take(n)
}

// enter takes the step through its file's turnstile.
func (t *Transfer) enter(wait bool) bool {
	return !t.Write || t.File.turnstile.enter(t.step.class(), wait, t.Urgent)
}

func (s *step) class() writeClass {
	if s.direct {
		return directWrite
	}
	return bufferedWrite
}

// settle takes the result of the step, which ran on the engine that by counts.
func (t *Transfer) settle(n int, err error, by route.Path) {
	s := &t.step
	if t.Write {
		t.File.turnstile.exit(s.class())
	}
	n = min(n-s.skip, s.want)
	switch {
	case err != nil:
		t.Err = t.recover(err)
	case n <= 0 && t.Write:
		t.Err = io.ErrShortWrite
	case n <= 0:
		t.Err = io.EOF
	case s.bounced && !t.Write:
		t.advance(t.pack(s.op.Buf[s.skip:s.skip+n]), by)
	default:
		t.advance(n, by)
	}
	if t.finished() {
		t.bounce.release()
	}
}

// advance counts n bytes of Buf that the step has moved.
func (t *Transfer) advance(n int, by route.Path) {
	t.N += n
	t.stalls = 0
	t.Tally.Bytes[by] += int64(n)
	if t.step.direct {
		t.Tally.Bytes[route.Direct] += int64(n)
	} else {
		t.Tally.Bytes[route.Buffered] += int64(n)
	}
}

// recover returns nil if another step can succeed where this one failed.
func (t *Transfer) recover(err error) error {
	switch s := &t.step; {
	case errors.Is(err, syscall.EINTR) || errors.Is(err, syscall.EAGAIN):
		if t.stalls++; t.stalls < maxStalls {
			// EAGAIN is a shortage in the kernel, which asking again at once does not end.
			time.Sleep(time.Duration(t.stalls/10) * 10 * time.Microsecond)
			return nil
		}
	case s.direct && !s.bounced && errors.Is(err, syscall.EFAULT):
		t.mustBounce = true
		return nil
	case s.direct && t.Write && !t.File.isDevice && errors.Is(err, syscall.EINVAL) && passesSizeLimit(s.op.Off+int64(s.want)):
		// The kernel cut the write at the limit, and then refused its own unaligned length.
		return syscall.EFBIG
	case s.direct && t.File.mode == CacheAuto && (errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported)):
		t.File.giveUpDirect(err)
		return nil
	}
	return err
}

// Run does the whole transfer on the calling goroutine.
func (t *Transfer) Run() {
	for !t.finished() {
		t.plan(true)
		t.enter(true)
		t.runStep()
	}
}

func (t *Transfer) runStep() {
	if t.step.mapped {
		t.runMapped(t.pack)
		return
	}
	if t.KeepP && !t.Write && !t.step.direct {
		if n := t.File.Cache.ReadCached(t.step.op.Buf, t.step.op.Off); n > 0 {
			t.settle(n, nil, route.Threads)
			return
		}
	}
	n, err := engine.Do(t.step.op)
	t.settle(n, err, route.Threads)
}
