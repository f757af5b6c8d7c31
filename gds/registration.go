package gds

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"github.com/penstock-go/penstock/internal/core/cufileio"
	"github.com/penstock-go/penstock/internal/core/route"
)

// A registration is what cuFile makes of one file.
type registration struct {
	*cufileio.File       // nil until cuFile is open
	err            error // why a forced mode cannot serve the file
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
	if err := s.Open(); err != nil {
		return route.CuFileUnavailable, err
	}
	var err error
	if r.File, err = s.Register(f.host); err != nil {
		return route.FileRefused, f.explainRefusal(err)
	}
	if f.h.cfg.Mode == ModeDirect {
		return route.NoDMA, r.Verdict(cufileio.Call{Write: !f.host.Readable}).Doubt
	}
	return "", nil
}

// explainRefusal adds what the machine shows, as cuFile's code seldom names the cause.
func (f *File) explainRefusal(err error) error {
	if udev := f.h.cuFile.Host.UdevRecord(f.host.Disk()); udev != nil {
		err = fmt.Errorf("%s (%w)", sentence(udev), err)
	}
	if dma := f.h.cuFile.Host.DMASupport(); dma != nil && f.h.cfg.Mode == ModeDirect {
		err = fmt.Errorf("%w. Besides, %w", err, dma)
	}
	return err
}

// unavailable is the error of a forced mode that cannot be had.
func unavailable(mode Mode, cause error) error { return &modeError{mode, cause} }

type modeError struct {
	mode  Mode
	cause error
}

func (e *modeError) Error() string {
	return fmt.Sprintf("%s mode is unavailable: %s. ModeAuto and ModeStaged work without it.", e.mode, sentence(e.cause))
}

func (e *modeError) Unwrap() []error { return []error{e.cause, errors.ErrUnsupported} }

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
