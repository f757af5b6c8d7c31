package cufileio

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/core/route"
	"github.com/penstock-go/penstock/internal/core/track"
)

// trialAttempts is how often a trial is made before other traffic is allowed to leave it unclear.
const trialAttempts = 3

// A trial is one aligned call, made to see how cuFile counts it.
type trial struct {
	file *File
	call Call
	size int64
}

// readsTheFile reports whether the caller's own file will do. It is never written.
func (t trial) readsTheFile() bool {
	return !t.call.Write && t.file.host.Readable && t.file.host.Present(0, t.size) == t.size
}

func (t trial) run() (v Verdict) {
	attempt := func(f *File) (err error) {
		v, err = t.attempt(f)
		return err
	}
	var err error
	if t.readsTheFile() {
		err = attempt(t.file)
	} else {
		err = t.withSibling(attempt)
	}
	if err != nil {
		return unprovenForNow(fmt.Errorf("a trial of %s failed: %w", t.call, err))
	}
	return v
}

func (t trial) attempt(f *File) (Verdict, error) {
	s := f.session
	var rise gpuCounts
	for range trialAttempts {
		var err error
		if rise, err = s.count(t.call.Write, func() error { return t.move(f) }); err != nil {
			return Verdict{}, err
		}
		// Blocking calls are known to be counted. If another style were not, other traffic could pass for it.
		if t.call.Style != Blocking && rise.bytes != uint64(t.size) {
			continue
		}
		switch {
		case rise.dma > 0 && rise.posix == 0:
			return Verdict{Path: route.GDSDirect}, nil
		case rise.posix > 0 && rise.dma == 0:
			return Verdict{Path: route.CuFileCompat, Doubt: fmt.Errorf("cuFile's statistics show that %s on this file system go through host memory", t.call)}, nil
		}
	}
	if rise.dma+rise.posix == 0 {
		return unproven(fmt.Errorf("its statistics do not count %s for this GPU", t.call)), nil
	}
	return unprovenForNow(fmt.Errorf("other transfers hid a trial of %s in its statistics", t.call)), nil
}

// withSibling calls use with a hidden file of the trial's size, beside the caller's.
func (t trial) withSibling(use func(*File) error) (err error) {
	fd, _ := t.file.host.Descriptor()
	name, err := os.Readlink(fmt.Sprintf("/proc/self/fd/%d", fd))
	if err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(name), ".penstock-trial-*")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.Remove(temp.Name())) }()
	_, err = temp.Write(make([]byte, t.size))
	if err = errors.Join(err, temp.Close()); err != nil {
		return err
	}
	ledger := track.NewLedger("gds", 1)
	host, err := hostio.Kernel().Open(ledger, temp.Name(), os.O_RDWR, 0, hostio.CacheDirect)
	if err == nil {
		err = host.Register(ledger, nil, nil)
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, host.Close()) }()
	if numberOf(host) != numberOf(t.file.host) {
		return errors.New("the file's folder is on another device")
	}
	sibling, err := t.file.session.Register(host)
	if err != nil {
		return err
	}
	return errors.Join(use(sibling), sibling.Deregister())
}

// move makes the call on f, and waits. The caller holds counting.
func (t trial) move(f *File) error {
	s := f.session
	memory, err := s.trialMemory(t.size)
	if err != nil {
		return err
	}
	entry := cufile.BatchEntry{Write: t.call.Write, File: f.handle, Base: cufile.Address(memory), Size: t.size}
	jobs := []Job{{Transfer: Transfer{BatchEntry: entry, Bounds: f.host}}}
	job := &jobs[0]
	switch t.call.Style {
	case Blocking:
		job.Step(s.Lib)
	case Batched:
		batch, err := s.Lib.NewBatch(1)
		if err != nil {
			return err
		}
		if !runBatch(batch, []cufile.BatchEntry{entry}, jobs) {
			return errors.New("the batch did not end")
		}
		batch.Destroy()
	default:
		return s.moveOnOwnStream(&job.Transfer)
	}
	if job.N == 0 && job.Err == nil {
		return errors.New("it moved nothing")
	}
	return job.Err
}

// trialMemory is kept until the session closes, because freeing GPU memory waits for the whole device.
func (s *Session) trialMemory(size int64) (ptr cuda.DevicePtr, err error) {
	if ptr = s.scratch[size]; ptr != 0 {
		return ptr, nil
	}
	if ptr, err = s.Device.Alloc(size); err == nil {
		s.scratch[size] = ptr
	}
	return ptr, err
}

func (s *Session) moveOnOwnStream(t *Transfer) error {
	stream, err := s.Device.NewStream()
	if err != nil {
		return err
	}
	op, err := t.Queue(s.Lib, cufile.Stream(stream))
	// Even a call that failed may have queued part of its work.
	if failed := s.Device.SyncStream(stream); failed != nil {
		s.Device.Quiesce(stream)
		err = errors.Join(err, failed)
	}
	if err == nil {
		t.End(op.Result())
	}
	if op != nil {
		op.Free()
	}
	return errors.Join(err, t.Err, s.Device.DestroyStream(stream))
}
