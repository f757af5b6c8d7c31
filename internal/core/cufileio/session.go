package cufileio

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/core/gpu"
	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/core/route"
	"github.com/penstock-go/penstock/internal/core/sysinfo"
)

// A Session is one handle's use of cuFile, on one GPU.
type Session struct {
	Device *gpu.Device
	Host   sysinfo.Host   // whose kernel is asked about DMA
	Lib    cufile.Library // nil unless it is open

	opening sync.Once
	props   cufile.Properties
	err     error

	disks   sync.Map                 // from deviceNumber to *disk
	scratch map[int64]cuda.DevicePtr // for trials, by size; under counting

	batching  sync.Mutex
	batcher   cufile.Batch
	noBatches bool
}

// Open opens cuFile, the first time. That takes half a second.
func (s *Session) Open() error {
	s.opening.Do(func() {
		lib, err := gpu.LoadCuFile()
		if err != nil {
			s.err = err
			return
		}
		s.err = s.Device.Run(func() error {
			if err := lib.Open(); err != nil {
				return err
			}
			s.Lib, s.scratch = lib, map[int64]cuda.DevicePtr{}
			s.props, err = lib.Properties()
			return err
		})
		if s.err != nil {
			s.err = errors.Join(s.err, s.Close())
		}
	})
	return s.err
}

// Close releases whatever the session has opened. Its files are deregistered by then.
func (s *Session) Close() (err error) {
	for _, ptr := range s.scratch {
		err = errors.Join(err, s.Device.Free(ptr))
	}
	if s.batcher != nil {
		err = errors.Join(err, s.Device.Do(s.batcher.Destroy))
	}
	if s.Lib != nil {
		err = errors.Join(err, s.Lib.Close())
		s.Lib = nil
	}
	return err
}

// A File is registered with a session.
type File struct {
	session *Session
	host    *hostio.File
	handle  cufile.File

	verdicts [2 * numStyles]atomic.Pointer[Verdict]
	trials   sync.WaitGroup // that use the file
}

// Register registers a file, which stays open until Deregister, with the open session.
func (s *Session) Register(host *hostio.File) (*File, error) {
	f := &File{session: s, host: host}
	fd, _ := host.Descriptor()
	return f, s.Device.Run(func() (err error) {
		f.handle, err = s.Lib.RegisterFile(fd)
		return err
	})
}

// Deregister undoes what Register has done, if anything.
func (f *File) Deregister() error {
	if f == nil || f.handle == 0 {
		return nil
	}
	f.trials.Wait()
	return f.session.Lib.DeregisterFile(f.handle)
}

// A Job is a transfer of a session's file.
type Job struct {
	Transfer
	file    *File
	verdict *Verdict
}

// Job returns the transfer of size bytes between off in f and pos in memory, for calls that v has judged.
func (f *File) Job(v *Verdict, write bool, off int64, memory *gpu.View, pos, size int64) Job {
	entry := cufile.BatchEntry{Write: write, File: f.handle, FileOffset: off, Size: size}
	entry.Base, entry.BufferOffset = memory.Address(pos)
	return Job{Transfer: Transfer{BatchEntry: entry, Bounds: f.host}, file: f, verdict: v}
}

// Move runs jobs that all read or all write, sets the count and the error of each, and adds the
// bytes to t by their path.
func (s *Session) Move(jobs []Job, t *route.Tally) {
	entered := s.Device.Do(func() {
		s.batch(jobs)
		for i := range jobs {
			j := &jobs[i]
			j.Count(t)
			for j.Unfinished() {
				before := j.N
				j.guarded(func() { j.Step(s.Lib) })
				t.Bytes[j.verdict.PathOf(j.N-before)] += j.N - before
			}
		}
	})
	for i := range jobs {
		if jobs[i].Unfinished() {
			jobs[i].Err = entered
		}
	}
}

// Count adds to t what j has moved in one call.
func (j *Job) Count(t *route.Tally) { t.Bytes[j.verdict.PathOf(j.N)] += j.N }

// guarded makes a call for j, and keeps a write apart from the file's buffered writes.
func (j *Job) guarded(call func()) {
	if j.Write {
		j.file.host.WriteViaGPU(call)
	} else {
		call()
	}
}
