//go:build linux && cgo && !nocuda

package cuda_test

import (
	"bytes"
	"errors"
	"regexp"
	"runtime"
	"sync"
	"testing"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
)

func TestDeviceFacts(t *testing.T) {
	d := loadDriver(t)
	version, err1 := d.Version()
	count, err2 := d.DeviceCount()
	name, err3 := d.DeviceName(0)
	id, err4 := d.DeviceUUID(0)
	bus, err5 := d.PCIBusID(0)
	major, err6 := d.Attribute(0, cuda.ComputeCapabilityMajor)
	total, err7 := d.TotalMemory(0)
	t.Logf("%s: CUDA %v, %d devices; %q, %v, %s, capability %d, %d bytes", d.Path(), version, count, name, id, bus, major, total)
	ok(t, errors.Join(err1, err2, err3, err4, err5, err6, err7))
	if version < 11040 || count < 1 || name == "" || id == (cuda.UUID{}) || major < 3 || total < 1<<30 ||
		!regexp.MustCompile(`^[[:xdigit:]]{4,8}:[[:xdigit:]]{2}:[[:xdigit:]]{2}\.\d$`).MatchString(bus) {
		t.Error("a fact is implausible")
	}
	for _, absent := range []cuda.Device{-1, cuda.Device(count), 1 << 32} {
		_, err := d.Retain(absent)
		is(t, err, cuda.ErrInvalidDevice)
	}
}

func TestAnyGoroutineWorksAndKeepsNoContext(t *testing.T) {
	r := newRig(t, 0)
	var wg sync.WaitGroup
	for i := range 16 {
		ptr, s, want := r.alloc(5001), r.stream(), pattern(i, 5001)
		wg.Go(func() {
			got := make([]byte, len(want))
			err := r.CopyToDevice(ptr, want, s)
			runtime.Gosched()
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			err = errors.Join(err, r.CopyToHost(ptr, got, s))
			left, errCurrent := cudadouble.Current()
			if err != nil || errCurrent != nil || left != 0 || !bytes.Equal(got, want) {
				t.Errorf("goroutine %d: %v, %v, context %#x left, equal %v", i, err, errCurrent, left, bytes.Equal(got, want))
			}
		})
	}
	wg.Wait()
}

func TestDoPopsAfterAPanic(t *testing.T) {
	r := newRig(t, 0)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var inside cuda.ContextHandle
	defer func() {
		after, err := cudadouble.Current()
		if recover() == nil || inside == 0 || after != 0 || err != nil {
			t.Errorf("context %#x inside and %#x after (%v)", inside, after, err)
		}
	}()
	ok(t, r.Do(func() {
		inside, _ = cudadouble.Current()
		panic("from the caller")
	}))
}

func TestTheCallersContextIsPutBack(t *testing.T) {
	needDouble(t)
	theirs, ours := newRig(t, 0), newRig(t, 1)
	ok(t, theirs.Do(func() {
		want, err := cudadouble.Current()
		ok(t, err)
		ours.alloc(1)
		_, err = ours.Alloc(1 << 50)
		is(t, err, cuda.ErrOutOfMemory)
		if got, err := cudadouble.Current(); got != want || got == 0 || err != nil {
			t.Errorf("the current context is %#x (%v), want %#x", got, err, want)
		}
	}))
}

func TestAReleasedContextTouchesNoOtherReference(t *testing.T) {
	r := newRig(t, 0)
	ptr := r.alloc(1)
	c, err := r.driver.Retain(0)
	ok(t, err)
	ok(t, c.Release())
	is(t, c.Release(), cuda.ErrInvalidContext)
	is(t, c.Free(ptr), cuda.ErrInvalidContext)
	is(t, c.Do(func() { t.Error("ran without a context") }), cuda.ErrInvalidContext)
	ok(t, r.CheckMapped(ptr, 1))
}

func TestErrorsNameTheFunctionAndTheCode(t *testing.T) {
	loadDriver(t)
	for code, want := range map[cuda.Result]string{
		cuda.ErrNotReady: "cuF: CUDA_ERROR_NOT_READY",
		710:              "cuF: CUDA_ERROR_ASSERT", // from the driver
		98765:            "cuF: CUDA error 98765",
	} {
		if got := (&cuda.Error{Func: "cuF", Code: code}).Error(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
