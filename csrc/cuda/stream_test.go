//go:build linux && cgo && !nocuda

package cuda_test

import (
	"bytes"
	"errors"
	"testing"
	"time"
	"unsafe"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
)

func address(p []byte) uintptr { return uintptr(unsafe.Pointer(&p[0])) }

func whole(ptr cuda.DevicePtr, p []byte) []cuda.Copy {
	return []cuda.Copy{{Device: ptr, Host: address(p), Len: int64(len(p))}}
}

func TestEnqueueBothWaysAcrossStreams(t *testing.T) {
	r := newRig(t, 0)
	const size, cut = 1 << 20, 333
	ptr, in, out := r.alloc(size), r.pinned(size), r.pinned(size)
	up, down, sent, received := r.stream(), r.stream(), r.event(), r.event()
	copy(in, pattern(3, size))
	swapped := []cuda.Copy{whole(ptr, in[cut:])[0], {}, whole(ptr+size-cut, in[:cut])[0]}
	ok(t, r.Enqueue(cuda.ToDevice, swapped, up, sent))
	ok(t, r.WaitEvent(down, sent))
	ok(t, r.Enqueue(cuda.ToHost, whole(ptr, out), down, received))
	ok(t, r.SyncEvent(received))
	if !bytes.Equal(out[:size-cut], in[cut:]) || !bytes.Equal(out[size-cut:], in[:cut]) {
		t.Error("the bytes differ")
	}
	is(t, r.Enqueue(cuda.ToHost, []cuda.Copy{{Len: -1}}, down, 0), cuda.ErrInvalidValue)
	ok(t, r.CopyToHost(ptr, nil, down))
}

func TestEnqueueRows(t *testing.T) {
	r := newRig(t, 0)
	const rows, width, pitch = 50, 7, 333
	ptr, in, s := r.alloc(rows*pitch), r.pinned(rows*width), r.stream()
	copy(in, pattern(1, len(in)))
	ok(t, cudadouble.Fill(r, ptr, 0, rows*pitch, s))
	want := make([]byte, rows*pitch)
	var copies []cuda.Copy // enough for a batch
	for column := range 5 {
		copies = append(copies, cuda.Copy{Device: ptr + cuda.DevicePtr(column*11), Host: address(in), Len: width, Rows: rows, Pitch: pitch})
		for row := range rows {
			copy(want[row*pitch+column*11:], in[row*width:][:width])
		}
	}
	ok(t, r.Enqueue(cuda.ToDevice, copies, s, 0))
	if !bytes.Equal(r.read(ptr, len(want), s), want) {
		t.Error("the bytes differ")
	}
}

func TestManyCopiesWhereTheDeviceCannotUseHostAddresses(t *testing.T) {
	needDouble(t)
	defer cudadouble.TranslateHostAddresses()()
	r := newRig(t, 0)
	const count = 8
	ptr, in, s, e := r.alloc(count), r.pinned(count), r.stream(), r.event()
	copy(in, "abcdefgh")
	var copies []cuda.Copy
	for i := range count {
		copies = append(copies, whole(ptr+cuda.DevicePtr(count-1-i), in[i:i+1])...)
	}
	ok(t, r.Enqueue(cuda.ToDevice, copies, s, e))
	ok(t, r.PollEvent(e))
	if done, err := r.QueryStream(s); !done || err != nil {
		t.Errorf("the copies are still running after PollEvent (%v)", err)
	}
	if got, misuse := r.read(ptr, count, s), cudadouble.Violations(); string(got) != "hgfedcba" || len(misuse) > 0 {
		t.Errorf("got %q, with the misuse %q", got, misuse)
	}
}

func TestCheckStream(t *testing.T) {
	r := newRig(t, 0)
	for _, s := range []cuda.Stream{cuda.StreamDefault, cuda.StreamLegacy, cuda.StreamPerThread, r.stream()} {
		is(t, r.CheckStream(s), nil)
	}
	is(t, r.CheckStream(7), cuda.ErrInvalidHandle)
}

func TestSuccessAllocatesNothing(t *testing.T) {
	r := newRig(t, 0)
	ptr, s, e, pageable := r.alloc(64), r.stream(), r.event(), make([]byte, 64)
	copies := whole(ptr, r.pinned(64))
	allocations := testing.AllocsPerRun(20, func() {
		ok(t, r.Enqueue(cuda.ToDevice, copies, s, e))
		_, err := r.QueryStream(s)
		ok(t, errors.Join(err, r.SyncEvent(e), r.CopyToHost(ptr, pageable, s), r.CheckMapped(ptr, 64), r.Do(func() {})))
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestTheEventCoversCopiesBeforeAFailedOne(t *testing.T) {
	needDouble(t)
	r := newRig(t, 0)
	ptr, host, s, e := r.alloc(3), r.pinned(3), r.stream(), r.event()
	ok(t, r.CopyToDevice(ptr, []byte("abc"), s))
	defer cudadouble.SetDelay(cudadouble.SetDelay(20 * time.Millisecond)) // an event that covered nothing would be early
	cudadouble.FailNthOf("cuMemcpyDtoHAsync", 2, cuda.ErrUnknown)
	copies := []cuda.Copy{whole(ptr, host[:1])[0], whole(ptr+1, host[1:2])[0], whole(ptr+2, host[2:])[0]}
	is(t, r.Enqueue(cuda.ToHost, copies, s, e), cuda.ErrUnknown)
	ok(t, r.SyncEvent(e))
	if string(host) != "a\x00\x00" {
		t.Errorf("the host has %q", host)
	}
}

func TestEveryFailedCallIsReportedAndLeaksNothing(t *testing.T) {
	needDouble(t)
	d := loadDriver(t)
	job := func() (err error) {
		c, err := d.Retain(0)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, c.Release()) }()
		ptr, err := c.Alloc(8)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, c.Free(ptr)) }()
		s, err := c.NewStream()
		if err != nil {
			return err
		}
		return errors.Join(c.CheckMapped(ptr, 8), c.CopyToDevice(ptr, make([]byte, 8), s), c.DestroyStream(s))
	}
	start := cudadouble.Traffic().Calls
	ok(t, job())
	calls := int(cudadouble.Traffic().Calls - start)
	for n := 1; n <= calls+1; n++ {
		cudadouble.FailNth(n, cuda.ErrUnknown)
		err := job()
		if fired := cudadouble.Disarm(); fired != (n <= calls) || fired != errors.Is(err, cuda.ErrUnknown) {
			t.Errorf("call %d of %d: fired %v, error %v", n, calls, fired, err)
		}
	}
}
