package gds

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/core/route"
)

// A registration is what cuFile makes of one file.
type registration struct {
	handle cufile.File // zero if it is not registered
	path   route.Path
	err    error // why a forced mode cannot serve the file
	// fallback says why ModeAuto does not, or no longer, give the file to cuFile.
	fallback atomic.Pointer[route.Fallback]
}

// cuFile registers the file, the first time. The caller holds the file open.
func (f *File) cuFile() *registration {
	f.registering.Do(func() {
		r, mode := &f.registration, f.h.cfg.Mode
		if reason, err := f.register(); err != nil {
			r.err = unavailable(mode, err)
			r.fallback.Store(&route.Fallback{Reason: reason, Detail: sentence(err)})
		}
	})
	return &f.registration
}

func (f *File) register() (route.Reason, error) {
	s, r := f.h.cuFile, &f.registration
	if err := s.open(); err != nil {
		return route.CuFileUnavailable, err
	}
	fd, _ := f.host.Descriptor()
	err := s.device.Run(func() (err error) {
		r.handle, err = s.lib.RegisterFile(fd)
		return err
	})
	if err != nil {
		return route.FileRefused, f.explainRefusal(err)
	}
	var doubt error
	if r.path, doubt = s.judge(f); doubt != nil && s.mode != ModeCuFile {
		return route.NoDMA, doubt
	}
	return "", nil
}

// explainRefusal adds what the machine shows, as cuFile's code seldom names the cause.
func (f *File) explainRefusal(err error) error {
	if udev := host.UdevRecord(f.host.Disk()); udev != nil {
		err = fmt.Errorf("%s (%w)", sentence(udev), err)
	}
	if dma := host.DMASupport(); dma != nil && f.h.cfg.Mode == ModeDirect {
		err = fmt.Errorf("%w. Besides, %w", err, dma)
	}
	return err
}

// sentence returns an error's text, ready for more to follow.
func sentence(err error) string { return strings.TrimSuffix(err.Error(), ".") }

// retryStaged reports whether a transfer that cuFile ended with err should be staged. If so, the rest
// of the file will be too.
func (r *registration) retryStaged(mode Mode, err error, t *route.Tally) bool {
	if err == nil || mode != ModeAuto || errors.Is(err, io.EOF) {
		return false
	}
	r.fallback.CompareAndSwap(nil, &route.Fallback{Reason: route.CuFileFailed, Detail: err.Error()})
	t.Note(r.fallback.Load())
	return true
}

// deregister runs when the file is closed and idle.
func (f *File) deregister() error {
	if f.registration.handle == 0 {
		return nil
	}
	return f.h.cuFile.lib.DeregisterFile(f.registration.handle)
}
