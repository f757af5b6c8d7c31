//go:build linux && cgo && !nogds && !nocuda

package cufile_test

import (
	"io"
	"io/fs"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/gds/cufile"
	"github.com/penstock-go/penstock/internal/core/gpu"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
	"github.com/penstock-go/penstock/internal/testkit/cufiledouble"
	"github.com/penstock-go/penstock/internal/testkit/realcufile"
)

func TestReadAndWrite(t *testing.T) {
	everywhere(t, func(t *testing.T, r *rig) {
		for _, register := range []bool{false, true} {
			data, want := testkit.Random(1, 3*mib+17), testkit.Random(2, 4*mib)
			f, theirs := r.file(t, data)
			m := r.memory(t, want)
			if register {
				check(t, r.RegisterBuffer(m.all(t)))
			}
			n, err := f.ReadAt(m.part(t, 3, mib+1), 5)
			check(t, err)
			copy(want[3:], data[5:5+mib+1])
			tail, err := f.ReadAt(m.part(t, 2*mib, 2*mib), 2*mib)
			fails(t, err, io.EOF)
			copy(want[2*mib:], data[2*mib:])
			m.holds(t, want)
			wrote, err := f.WriteAt(m.part(t, 8*kib, 2*mib), 4*kib)
			check(t, err)
			copy(data[4*kib:], want[8*kib:8*kib+2*mib])
			testkit.FileHolds(t, theirs.Name(), data)
			if n != mib+1 || tail != mib+17 || wrote != 2*mib {
				t.Errorf("counts %d, %d, %d", n, tail, wrote)
			}
			t.Logf("registered %v: read %d, read %d to the end, wrote %d; bytes verified", register, n, tail, wrote)
			if register {
				check(t, r.DeregisterBuffer(m.all(t)))
			}
			check(t, f.Deregister())
		}
	})
}

func TestBufferRegistration(t *testing.T) {
	everywhere(t, func(t *testing.T, r *rig) {
		m := r.memory(t, make([]byte, mib))
		fails(t, r.RegisterBuffer(m.part(t, 0, 0)), fs.ErrInvalid)
		check(t, r.RegisterBuffer(m.all(t)))
		fails(t, r.RegisterBuffer(m.part(t, kib, kib)), cufile.CodeMemoryAlreadyRegistered)
		check(t, r.DeregisterBuffer(m.all(t)))
		fails(t, r.DeregisterBuffer(m.all(t)), cufile.CodeMemoryNotRegistered)
		check(t, r.RegisterBuffer(m.all(t))) // for Close or Free to undo
	})
}

func TestBatch(t *testing.T) {
	everywhere(t, func(t *testing.T, r *rig) {
		const count, size = 8, 64 * kib
		data := testkit.Random(3, count*size)
		from, _ := r.file(t, data)
		to, copied := r.file(t, make([]byte, len(data)))
		m := r.memory(t, make([]byte, len(data)))
		var reads, writes []cufile.Entry
		for off := 0; off < len(data); off += size {
			reads = append(reads, cufile.Entry{File: from, Memory: m.part(t, off, size), Offset: int64(off)})
			writes = append(writes, cufile.Entry{Write: true, File: to, Memory: m.part(t, off, size), Offset: int64(off)})
		}
		b, err := r.NewBatch(count + 1)
		check(t, err)
		check(t, b.Submit(append(reads, cufile.Entry{File: from})))
		fails(t, b.Submit(reads), cufile.CodeBatchFull)
		for _, release := range []func() error{b.Destroy, from.Deregister, r.Close} {
			fails(t, release(), syscall.EBUSY)
		}
		read := drain(t, b, count+1)
		m.holds(t, data)

		check(t, r.RegisterBuffer(m.all(t)))
		check(t, b.Submit(writes))
		fails(t, r.DeregisterBuffer(m.all(t)), syscall.EBUSY)
		wrote := drain(t, b, count)
		testkit.FileHolds(t, copied.Name(), data)
		if read != count*size || wrote != read {
			t.Errorf("read %d and wrote %d", read, wrote)
		}
		t.Logf("batches read %d and wrote %d; bytes verified", read, wrote)

		check(t, b.Submit(reads))
		check(t, b.Cancel())
		if events, err := b.Status(1, time.Minute); len(events) > 0 || err != nil {
			t.Errorf("after Cancel: %+v, %v", events, err)
		}
		check(t, b.Submit(reads))
		drain(t, b, count)
		m.holds(t, data)
		check(t, b.Destroy())
		fails(t, b.Submit(reads), fs.ErrClosed)
		t.Log("canceled, used again and destroyed")
	})
}

func TestNothingMovesAfterCancel(t *testing.T) {
	everywhere(t, func(t *testing.T, r *rig) {
		const count = 16
		f, _ := r.file(t, testkit.Random(4, count*mib))
		zeros := make([]byte, count*mib)
		m := r.memory(t, zeros)
		var entries []cufile.Entry
		for i := range count {
			entries = append(entries, cufile.Entry{File: f, Memory: m.part(t, i*mib, mib), Offset: int64(i * mib)})
		}
		b, err := r.NewBatch(count)
		check(t, err)
		for range 5 { // more than there are bounce buffers, should a cancel lose them
			check(t, b.Submit(entries))
			check(t, b.Cancel())
		}
		clear(m.host)
		if m.buf != nil {
			check(t, m.buf.CopyFrom(zeros))
		}
		time.Sleep(50 * time.Millisecond)
		m.holds(t, zeros)
	})
}

func TestStream(t *testing.T) {
	for name, c := range map[string]struct {
		flags                   cufile.StreamFlags
		byDefault, host, inside bool
	}{
		"plain": {}, "default stream": {byDefault: true}, "host": {host: true},
		"fixed and registered": {flags: cufile.StreamFixed | cufile.StreamAligned, inside: true},
		"registered host":      {flags: cufile.StreamAligned, host: true, inside: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.onDevice = !c.host
			theirs, err := r.h.NewStream()
			if c.byDefault {
				theirs, err = r.h.BorrowStream(0)
			}
			check(t, err)
			s, err := r.RegisterStream(theirs, c.flags)
			check(t, err)
			data := testkit.Random(5, mib)
			from, _ := r.file(t, data)
			to, copied := r.file(t, make([]byte, mib))
			m := r.memory(t, make([]byte, 2*mib))
			if c.inside {
				check(t, r.RegisterBuffer(m.all(t)))
				_, err = s.StartRead(from, m.part(t, 1, 4*kib), 0)
				fails(t, err, fs.ErrInvalid)
			}
			read, err := s.StartRead(from, m.part(t, mib, mib), 0)
			check(t, err)
			write, err := s.StartWrite(to, m.part(t, mib, mib), 0)
			check(t, err)
			check(t, theirs.Sync())
			testkit.FileHolds(t, copied.Name(), data) // before any Wait: the caller's stream is the order
			for _, request := range []*cufile.Request{read, write} {
				if n, err := request.Wait(); n != mib || err != nil {
					t.Fatalf("Wait = %d, %v", n, err)
				}
			}
			m.holds(t, slices.Concat(make([]byte, mib), data))
			t.Logf("read and wrote %d on the stream; bytes verified", mib)
			check(t, theirs.Close())
			_, err = s.StartRead(from, m.part(t, 0, mib), 0)
			fails(t, err, fs.ErrClosed)
			check(t, s.Deregister())
		})
	}
}

func TestStreamWaitsForEarlierWork(t *testing.T) {
	useDoubles(t)
	r := newRig(t)
	data := testkit.Random(6, 64*kib)
	from, err := r.h.Open(testkit.File(t, data))
	check(t, err)
	to, copied := r.file(t, nil)
	m := r.memory(t, make([]byte, len(data)))
	theirs, err := r.h.NewStream()
	check(t, err)
	s, err := r.RegisterStream(theirs, 0)
	check(t, err)

	delay := cudadouble.SetDelay(time.Hour)
	defer cudadouble.SetDelay(delay)
	read := theirs.StartRead(t.Context(), from, m.buf, 0)
	_, err = s.StartWrite(to, m.all(t), 0)
	check(t, err)
	last, err := s.StartWrite(to, cufile.Host(slices.Clone(data)), int64(len(data)))
	check(t, err)
	runtime.GC() // the first request and the clone have been dropped
	for _, release := range []func() error{s.Deregister, to.Deregister, r.Close, m.buf.Free} {
		fails(t, release(), syscall.EBUSY)
	}
	check(t, copied.Close())
	cudadouble.SetDelay(delay)
	_, err = last.Wait()
	check(t, err)
	check(t, only(read.Wait()))
	testkit.FileHolds(t, copied.Name(), slices.Concat(data, data))
}

func TestFailuresAndShortCounts(t *testing.T) {
	useDoubles(t)
	r := newRig(t)
	data := testkit.Random(7, 64*kib)
	f, _ := r.file(t, data)
	m := r.memory(t, make([]byte, len(data)))
	theirs, err := r.h.NewStream()
	check(t, err)
	s, err := r.RegisterStream(theirs, 0)
	check(t, err)
	b, err := r.NewBatch(1)
	check(t, err)
	entries := []cufile.Entry{{File: f, Memory: cufile.Host(make([]byte, len(data)))}}
	onStream := func() error {
		request, err := s.StartRead(f, m.all(t), 0)
		if err == nil {
			_, err = request.Wait()
		}
		return err
	}

	cufiledouble.FailNthErrno("cuFileWrite", 1, syscall.ENOSPC)
	_, err = f.WriteAt(m.all(t), 4096)
	fails(t, err, syscall.ENOSPC, "cuFileWrite", "data at 4096")
	cufiledouble.FailNextStreamOp(5030)
	fails(t, onStream(), cufile.CodeInternalError)
	cufiledouble.FailNth("cuFileReadAsync", 1, 5038)
	fails(t, onStream(), cufile.CodeAsyncNotSupported)
	cufiledouble.FailNth("cuFileBatchIOSubmit", 1, 5035)
	fails(t, b.Submit(entries), cufile.CodeBatchSubmitFailed)

	cufiledouble.ShortCounts(4 * kib)
	fails(t, onStream(), io.ErrUnexpectedEOF)
	check(t, b.Submit(entries))
	events, err := b.Status(1, time.Minute)
	check(t, err)
	fails(t, events[0].Err, io.ErrUnexpectedEOF)
	_, err = f.ReadAt(m.all(t), 0)
	check(t, err)
	m.holds(t, data)
}

func TestALargeCallCountsUpToTheEndOfTheFile(t *testing.T) {
	useDoubles(t)
	r := newRig(t)
	const size, off = 13 << 20, 777
	data := testkit.Random(8, 9<<20)
	f, _ := r.file(t, data)
	m := r.memory(t, make([]byte, size))
	if n, err := f.ReadAt(m.all(t), off); n != int64(len(data)-off) || err != io.EOF { //nolint:errorlint // the bare one
		t.Errorf("got %d, %v", n, err)
	}
	m.holds(t, append(data[off:], make([]byte, size-len(data)+off)...))
}

func TestWritesThatShareABlockTakeTurns(t *testing.T) {
	const size, writes = 100, 40
	everywhere(t, func(t *testing.T, r *rig) {
		data := testkit.Random(1, 2*size*writes)
		f, theirs := r.file(t, make([]byte, len(data)))
		m := r.memory(t, data)
		b, err := r.NewBatch(writes)
		check(t, err)
		var entries []cufile.Entry
		var calls sync.WaitGroup
		for off := 0; off < len(data); off += 2 * size {
			entries = append(entries, cufile.Entry{Write: true, File: f, Memory: m.part(t, off, size), Offset: int64(off)})
			part := m.part(t, off+size, size)
			calls.Go(func() {
				_, err := f.WriteAt(part, int64(off+size))
				check(t, err)
			})
		}
		check(t, b.Submit(entries))
		drain(t, b, writes)
		calls.Wait()
		testkit.FileHolds(t, theirs.Name(), data)
		excuseUnalignedWrites(t)
	})
}

// excuseUnalignedWrites ends a test that makes them on purpose. The double takes each for misuse, as package gds must make none.
func excuseUnalignedWrites(t *testing.T) {
	if cudadouble.RealGPU() || realcufile.InChild() {
		return
	}
	for _, v := range cufiledouble.Violations() {
		if !strings.Contains(v, "unaligned write") && !strings.HasPrefix(v, "and ") {
			t.Error(v)
		}
	}
	cufiledouble.Reset()
}

func TestAWriteBesideOneOnAStreamIsRefused(t *testing.T) {
	if cudadouble.RealGPU() {
		testkit.Lacks(t, testkit.Doubles, "the real cuFile may wait for a stream that is held")
	}
	r, data := newRig(t), testkit.Random(1, 300)
	f, theirs := r.file(t, make([]byte, len(data)))
	m := r.memory(t, data)
	theirStream, err := r.h.NewStream()
	check(t, err)
	s, err := r.RegisterStream(theirStream, 0)
	check(t, err)
	device, err := gpu.Open(0)
	check(t, err)
	atEnd(t, device.Release)
	gate, err := cuda.NewGate(true)
	check(t, err)
	defer gate.Free()
	check(t, device.QueueGate(cuda.Stream(theirStream.Ptr()), gate))
	_, err = s.StartWrite(f, m.part(t, 0, 100), 0)
	check(t, err)
	last, err := s.StartWrite(f, m.part(t, 100, 100), 100)
	check(t, err)
	_, err = f.WriteAt(m.part(t, 200, 100), 200)
	fails(t, err, syscall.EBUSY, "shares a block")
	gate.Open()
	_, err = last.Wait()
	check(t, err)
	_, err = f.WriteAt(m.part(t, 200, 100), 200)
	check(t, err)
	testkit.FileHolds(t, theirs.Name(), data)
	excuseUnalignedWrites(t)
}
