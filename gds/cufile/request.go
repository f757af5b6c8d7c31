package cufile

import (
	"errors"

	"github.com/penstock-go/penstock/csrc/cuda"
	raw "github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/core/gpu"
)

// A Request is a transfer on a stream. It is in flight until Done is closed.
type Request struct {
	done chan struct{}
	n    int64
	err  error
}

// Done is closed when the stream has run the transfer, and its memory and file can be released.
func (r *Request) Done() <-chan struct{} {
	if r == nil || r.done == nil {
		ended := make(chan struct{})
		close(ended)
		return ended
	}
	return r.done
}

// Wait waits for Done, and returns the count, with [io.EOF] for a read that met the end of its file.
func (r *Request) Wait() (int64, error) {
	if r == nil || r.done == nil {
		return 0, failed("wait", unmade("request"))
	}
	<-r.done
	return r.n, r.err
}

// StartRead queues the filling of dst from offset off of f. An error means that nothing is in flight.
func (s *Stream) StartRead(f *File, dst Memory, off int64) (*Request, error) {
	return s.start(Entry{File: f, Memory: dst, Offset: off})
}

// StartWrite queues the writing of src at offset off of f. An error means that nothing is in flight.
func (s *Stream) StartWrite(f *File, src Memory, off int64) (*Request, error) {
	return s.start(Entry{Write: true, File: f, Memory: src, Offset: off})
}

func (s *Stream) start(e Entry) (*Request, error) {
	if s == nil || s.driver == nil {
		return nil, e.failed(unmade("stream"))
	}
	if err := s.enter(); err != nil {
		return nil, e.failed(err)
	}
	t, err := s.driver.begin(e)
	if err != nil {
		s.leave()
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var op raw.AsyncOp
	var passed *cuda.Gate
	release, err := claimBlocks(t.partialBlocks(), s)
	if err == nil {
		err = gpu.Unseal(s.theirs).Hold(func() (err error) {
			op, passed, err = s.queue(t)
			return err
		})
	}
	if err != nil {
		release()
		t.end()
		s.leave()
		return nil, e.failed(err)
	}
	r, before := &Request{done: make(chan struct{})}, s.last
	s.last = r
	go func() {
		<-before.Done() // so that a long queue blocks one thread, not one for each request
		if t.Err = passed.Reached(); t.Err == nil {
			t.End(op.Result())
		} else {
			s.driver.device.Quiesce(s.ours)
		}
		r.n, r.err = t.N, t.outcome()
		passed.Free()
		op.Free()
		release()
		t.end()
		s.leave()
		close(r.done)
	}()
	return r, nil
}

// queue puts t on the stream, with a gate after it.
func (s *Stream) queue(t *transfer) (op raw.AsyncOp, passed *cuda.Gate, err error) {
	if s.flags&StreamAligned != 0 && (int64(t.base)|t.offset|t.size|t.FileOffset)%pageBytes != 0 {
		return nil, nil, invalid("the stream is StreamAligned, and %d bytes at address %#x are not", t.size, int64(t.base)+t.offset)
	}
	if passed, err = cuda.NewGate(false); err != nil {
		return nil, nil, err
	}
	t.addressHostDirectly()
	device, theirs := s.driver.device, cuda.Stream(s.theirs.Ptr())
	err = device.Run(func() (err error) {
		if err := s.order(theirs, s.ours); err != nil {
			return err
		}
		if op, err = t.Queue(s.driver.lib, raw.Stream(s.ours)); err != nil {
			return err
		}
		return errors.Join(device.QueueGate(s.ours, passed), s.order(s.ours, theirs))
	})
	if err != nil {
		device.Quiesce(s.ours) // part of the work may have been queued
		passed.Free()
		if op != nil {
			op.Free()
		}
	}
	return op, passed, err
}

// order makes later work on then wait for what is on first now.
func (s *Stream) order(first, then cuda.Stream) error {
	if err := s.driver.device.Enqueue(cuda.ToDevice, nil, first, s.tie); err != nil {
		return err
	}
	return s.driver.device.WaitEvent(then, s.tie)
}
