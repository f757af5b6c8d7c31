package gds

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/core/gpu"
	"github.com/penstock-go/penstock/internal/core/route"
	"github.com/penstock-go/penstock/internal/core/sysinfo"
)

// host is the machine whose kernel is asked about DMA. Tests replace it.
var host sysinfo.Host

// A session is one handle's use of cuFile. Opening it takes half a second, so ModeAuto puts that off
// until there is something for cuFile to do.
type session struct {
	device *gpu.Device
	mode   Mode
	// pointless says why ModeAuto need not even try.
	pointless *route.Fallback

	opening sync.Once
	lib     cufile.Library // nil unless it is open
	props   cufile.Properties
	err     error

	scratch cuda.DevicePtr // for trial reads; under trials

	batching  sync.Mutex
	batcher   cufile.Batch
	noBatches bool
}

func newSession(device *gpu.Device, mode Mode) (*session, error) {
	s := &session{device: device, mode: mode}
	switch {
	case mode.forcesCuFile():
		if err := s.open(); err != nil {
			return nil, unavailable(mode, err)
		}
	case mode == ModeAuto:
		if err := host.DMASupport(); err != nil {
			s.pointless = &route.Fallback{Reason: route.NoDMA, Detail: err.Error()}
		}
	}
	return s, nil
}

// unavailable is the error of a forced mode that cannot be had.
func unavailable(mode Mode, cause error) error {
	return &modeError{mode, cause}
}

type modeError struct {
	mode  Mode
	cause error
}

func (e *modeError) Error() string {
	return fmt.Sprintf("%s mode is unavailable: %s. ModeAuto and ModeStaged work without it.", e.mode, sentence(e.cause))
}

func (e *modeError) Unwrap() []error { return []error{e.cause, errors.ErrUnsupported} }

func (s *session) mayOpen() bool { return s.mode != ModeStaged && s.pointless == nil }

func (s *session) open() error {
	s.opening.Do(func() {
		lib, err := gpu.LoadCuFile()
		if err != nil {
			s.err = err
			return
		}
		s.err = s.device.Run(func() error {
			if err := lib.Open(); err != nil {
				return err
			}
			s.lib = lib
			s.props, err = lib.Properties()
			return err
		})
		if s.err != nil {
			s.err = errors.Join(s.err, s.close())
		}
	})
	return s.err
}

func (s *session) close() (err error) {
	if s.scratch != 0 {
		err = s.device.Free(s.scratch)
	}
	if s.batcher != nil {
		err = errors.Join(err, s.device.Do(s.batcher.Destroy))
	}
	if s.lib != nil {
		err = errors.Join(err, s.lib.Close())
		s.lib = nil
	}
	return err
}

// move runs parts through cuFile, and sets the count and the error of each.
func (s *session) move(write bool, parts []part) {
	entered := s.device.Do(func() {
		s.batch(write, parts)
		for i := range parts {
			s.finish(write, &parts[i])
		}
	})
	for i := range parts {
		if p := &parts[i]; p.err == nil && p.n < p.Len {
			p.err = entered
		}
	}
}

// finish moves what is left of p with blocking calls. The context is current.
func (s *session) finish(write bool, p *part) {
	handle := p.file.registration.handle
	for p.err == nil && p.n < p.Len {
		base, at := p.buf.view().Address(p.Pos + p.n)
		var n int64
		if write {
			p.file.host.WriteViaGPU(func() { n, p.err = s.lib.Write(handle, base, p.Len-p.n, p.off+p.n, at) })
		} else if present := p.file.host.Present(p.off+p.n, p.Len-p.n); present > 0 { // DMA would pass the end
			n, p.err = s.lib.Read(handle, base, present, p.off+p.n, at)
		}
		if p.err == nil {
			p.advance(write, n)
		}
	}
}

// advance takes a count from cuFile.
func (p *part) advance(write bool, n int64) {
	switch {
	case n > p.Len-p.n:
		p.err = fmt.Errorf("cuFile reports %d bytes of the %d asked for", n, p.Len-p.n)
	case n == 0 && write:
		p.err = io.ErrShortWrite
	case n == 0:
		p.err = io.EOF
	case write && n >= p.file.host.WriteAlign():
		p.n += n &^ (p.file.host.WriteAlign() - 1) // so that the rest is aligned too
	case write:
		p.err = io.ErrShortWrite
	default:
		p.n += n
	}
}
