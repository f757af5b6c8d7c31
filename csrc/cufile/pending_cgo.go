//go:build linux && cgo && !nogds && !nocuda

package cufile

// #include "calls.h"
import "C"

import "errors"

// In cuFile 1.15 the properties ignore the parameters, and asking for them appears to put every
// parameter back to its default. So where parameters have been set, the properties are read in an open of
// their own, before the real one.

// setForNextOpen is setting for a call that sets a parameter, which takes effect at the next open.
func (l *library) setForNextOpen(function string, call func() C.pcf_status) error {
	return l.setting(function, func() C.pcf_status {
		status := call()
		if l.check(function, status) == nil {
			l.pending = append(l.pending, func() error { return l.check(function, call()) })
		}
		return status
	})
}

// openKeepingParameters opens the driver. The caller holds l.mu.
func (l *library) openKeepingParameters() error {
	open := func() error { return l.check("cuFileDriverOpen", C.pcf_open()) }
	pending := l.pending
	l.pending, l.properties = nil, nil
	version, err := l.Version()
	if len(pending) == 0 || err != nil || version.Major > 1 || version.Minor >= 17 || !l.Has("cuFileDriverClose_v2") {
		return open()
	}
	if err := open(); err != nil {
		return err
	}
	p, err := l.askProperties()
	if closed := l.check("cuFileDriverClose", C.pcf_close()); err != nil || closed != nil {
		return errors.Join(err, closed)
	}
	for _, set := range pending {
		if err := set(); err != nil {
			return err
		}
	}
	if err := open(); err != nil {
		return err
	}
	overlayParameters(&p)
	l.properties = &p
	return nil
}

// overlayParameters brings up to date those properties that are parameters too.
func overlayParameters(p *Properties) {
	size := func(param SizeParam, old uint64) uint64 {
		v := C.size_t(old)
		C.pcf_get_size(C.uint(param), &v) // a failure leaves v alone
		return uint64(v)
	}
	for param, field := range map[SizeParam]*KiB{
		ParamPollThresholdKiB: &p.PollThreshold, ParamMaxDirectIOKiB: &p.MaxDirectIO,
		ParamMaxCacheKiB: &p.MaxCache, ParamMaxPinnedKiB: &p.MaxPinned,
	} {
		*field = KiB(size(param, uint64(*field)))
	}
	p.MaxBatchEntries = int(size(ParamBatchEntries, uint64(p.MaxBatchEntries)))
	for param, field := range map[BoolParam]*bool{ParamPoll: &p.Poll, ParamAllowCompat: &p.AllowCompat} {
		v := C.bool(*field)
		C.pcf_get_bool(C.uint(param), &v)
		*field = bool(v)
	}
}
