//go:build linux && cgo && !nocuda

package cuda_test

import (
	"bytes"
	"runtime"
	"testing"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
)

func TestCallsLeaveACaptureAlone(t *testing.T) {
	r := newRig(t, 0)
	ok(t, cudadouble.Capture(r, r.stream(), func() {
		calls := func(t *testing.T) {
			r := newRig(t, 0)
			ptr, host, s, landed := r.alloc(4096), r.pinned(4096), r.stream(), r.event()
			ok(t, r.Enqueue(cuda.ToDevice, nil, s, landed))
			ok(t, r.SyncEvent(landed))
			copy(host, pattern(1, 4096))
			ok(t, r.CopyToDevice(ptr, host, s))
			if !bytes.Equal(r.read(ptr, 4096, s), host) {
				t.Error("the bytes came back changed")
			}
		}
		t.Run("on another thread", calls)
		ptr, err := r.Alloc(4096)
		ok(t, err)
		ok(t, r.Free(ptr))
	}))
}

func TestTheThreadKeepsItsCaptureMode(t *testing.T) {
	r := newRig(t, 0)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	relaxed := func() {
		if mode, err := cudadouble.ExchangeCaptureMode(cudadouble.CaptureRelaxed); mode != cudadouble.CaptureRelaxed {
			t.Errorf("the mode within is %d (%v)", mode, err)
		}
	}
	for _, mode := range []cudadouble.CaptureMode{cudadouble.CaptureGlobal, cudadouble.CaptureThreadLocal, cudadouble.CaptureRelaxed} {
		_, err := cudadouble.ExchangeCaptureMode(mode)
		ok(t, err)
		other, err := r.driver.Retain(0)
		ok(t, err)
		ok(t, other.Release())
		r.alloc(16)
		_, err = r.Alloc(1 << 60)
		is(t, err, cuda.ErrOutOfMemory)
		ok(t, r.Do(relaxed))
		cuda.Relaxed(relaxed)
		if after, err := cudadouble.ExchangeCaptureMode(cudadouble.CaptureGlobal); after != mode {
			t.Errorf("mode %d became %d (%v)", mode, after, err)
		}
	}
}

func TestACapturingStreamIsRefused(t *testing.T) {
	r := newRig(t, 0)
	blocking, err := cudadouble.BlockingStream(r)
	ok(t, err)
	defer func() { ok(t, r.DestroyStream(blocking)) }()
	ptr, host, event, own := r.alloc(16), r.pinned(4096), r.event(), r.stream()
	for capturing, s := range map[cuda.Stream]cuda.Stream{own: own, blocking: cuda.StreamDefault} {
		ok(t, cudadouble.Capture(r, capturing, func() {
			_, queried := r.QueryStream(s)
			for _, err := range []error{
				queried, r.CheckNotCapturing(s), r.SyncStream(s), r.WaitEvent(s, event), r.Enqueue(cuda.ToDevice, nil, s, event),
				r.CopyToHost(ptr, host[:16], s), r.QueueGate(s, r.gate(true)), r.DestroyStream(capturing),
			} {
				is(t, err, cuda.ErrCapturing)
			}
			ok(t, r.CheckStream(capturing))
		}))
		ok(t, r.SyncStream(s))
	}
}

func TestAThreadThatIsNotRelaxedRuinsACapture(t *testing.T) {
	needDouble(t)
	r := newRig(t, 0)
	err := cudadouble.Capture(r, r.stream(), func() { is(t, cudadouble.AllocUnrelaxed(r), cuda.ErrCaptureUnsupported) })
	if err == nil || len(cudadouble.Violations()) == 0 {
		t.Errorf("the capture ended with %v", err)
	}
}
