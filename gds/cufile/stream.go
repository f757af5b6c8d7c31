package cufile

import (
	"errors"
	"sync"

	"github.com/penstock-go/penstock/csrc/cuda"
	raw "github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/core/gpu"
)

// StreamFlags are promises about a stream's transfers, which let cuFile do more as it queues them.
type StreamFlags uint32

const (
	// StreamFixed says that sizes and offsets do not change once queued. In this package they never do.
	StreamFixed = StreamFlags(1<<3 - 1)
	// StreamAligned says that addresses, sizes and offsets are multiples of 4096. Others are refused.
	StreamAligned = StreamFlags(1 << 3)
)

// A Stream queues cuFile's transfers in order with the other work on a CUDA stream: a write sees the work
// queued before it, and a read is visible to the work queued after. A failure lets the stream go on.
type Stream struct {
	resource
	driver *Driver
	flags  StreamFlags
	theirs *gds.Stream

	// cuFile is given a stream of our own, tied to theirs by an event. So theirs can be closed first,
	// be registered by somebody else too, or be the default stream, which cuFile takes to mean none.
	ours cuda.Stream
	tie  cuda.Event

	mu   sync.Mutex // keeps the calls for one transfer together
	last *Request
}

// RegisterStream prepares s, which must be on the driver's GPU, for transfers. Once s is closed they fail.
func (d *Driver) RegisterStream(s *gds.Stream, flags StreamFlags) (*Stream, error) {
	return query(d, "register a stream", func() (*Stream, error) {
		if err := d.checkStream(s, flags); err != nil {
			return nil, err
		}
		stream := &Stream{driver: d, flags: flags, theirs: s}
		if err := stream.open(); err != nil {
			return nil, err
		}
		stream.what = "stream"
		stream.free = func() error {
			d.device.Quiesce(stream.ours)
			return errors.Join(d.lib.DeregisterStream(raw.Stream(stream.ours)), stream.destroy())
		}
		d.own(&stream.resource)
		return stream, nil
	})
}

func (d *Driver) checkStream(s *gds.Stream, flags StreamFlags) error {
	return gpu.Unseal(s).Hold(func() error {
		switch ordinal := s.Device().Ordinal; {
		case d.device == nil:
			return errNoDevice
		case flags&^(StreamFixed|StreamAligned) != 0:
			return invalid("unknown flags %#x", flags)
		case ordinal != int(d.device.Device()):
			return invalid("the stream is on device %d, not %d", ordinal, d.device.Device())
		}
		return nil
	})
}

func (s *Stream) open() (err error) {
	device := s.driver.device
	if s.ours, err = device.NewStream(); err != nil {
		return err
	}
	if s.tie, err = device.NewEvent(); err != nil {
		return errors.Join(err, device.DestroyStream(s.ours))
	}
	if err := s.driver.lib.RegisterStream(raw.Stream(s.ours), raw.StreamFlags(s.flags)); err != nil {
		return errors.Join(err, s.destroy())
	}
	return nil
}

func (s *Stream) destroy() error {
	return errors.Join(s.driver.device.DestroyEvent(s.tie), s.driver.device.DestroyStream(s.ours))
}

// Deregister releases s. It does not close the gds.Stream.
func (s *Stream) Deregister() error {
	if s == nil || s.driver == nil {
		return failed("deregister a stream", unmade("stream"))
	}
	return failed("deregister a stream", s.driver.release(&s.resource))
}
