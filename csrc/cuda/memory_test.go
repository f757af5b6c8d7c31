//go:build linux && cgo && !nocuda

package cuda_test

import (
	"bytes"
	"math"
	"syscall"
	"testing"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
)

func TestOutOfMemoryIsENOMEM(t *testing.T) {
	r := newRig(t, 0)
	free, total, err := r.MemInfo()
	if err != nil || free <= 0 || free > total {
		t.Fatalf("MemInfo = %d, %d, %v", free, total, err)
	}
	_, err = r.Alloc(2 * total)
	is(t, err, syscall.ENOMEM)
	if err == nil || err.Error() != "cuMemAlloc_v2: CUDA_ERROR_OUT_OF_MEMORY" {
		t.Errorf("Alloc: %v", err)
	}
	_, err = r.Alloc(-1)
	is(t, err, cuda.ErrInvalidValue)
}

func TestOffsetsAbove4GiB(t *testing.T) {
	r := newRig(t, 0)
	const far = 1 << 32
	ptr, s, want := r.alloc(far+1<<20), r.stream(), pattern(1, 300_001)
	ok(t, cudadouble.Fill(r, ptr, 7, 16, s))
	ok(t, r.CopyToDevice(ptr+far+1, want, s))
	if !bytes.Equal(r.read(ptr+far+1, len(want), s), want) || !bytes.Equal(r.read(ptr, 16, s), bytes.Repeat([]byte{7}, 16)) {
		t.Error("the bytes differ")
	}
	ok(t, r.CheckMapped(ptr, far+1<<20))
}

func TestDescribeAnAllocation(t *testing.T) {
	r := newRig(t, 0)
	const size = 4096
	ptr := r.alloc(size)
	r.alloc(size) // likely to be the neighbour
	got, err := r.Describe(ptr + 100)
	if want := (cuda.PointerInfo{Type: cuda.MemoryDevice, Base: ptr, Size: size}); got != want || err != nil {
		t.Errorf("Describe = %+v, %v; want %+v", got, err, want)
	}
	is(t, r.CheckMapped(ptr+1, size-1), nil)
	is(t, r.CheckMapped(ptr+1, size), cuda.ErrBadPointer)
	is(t, r.CheckMapped(ptr, math.MaxInt64), cuda.ErrBadPointer)
	is(t, r.CheckMapped(ptr, -1), cuda.ErrInvalidValue)
}

func TestHostMemoryIsRefused(t *testing.T) {
	r := newRig(t, 0)
	pinned := cuda.DevicePtr(address(r.pinned(4096)))
	if got, err := r.Describe(pinned); got.Type != cuda.MemoryHost || err != nil {
		t.Errorf("Describe = %+v, %v", got, err)
	}
	for _, ptr := range []cuda.DevicePtr{0, pinned, cuda.DevicePtr(address(make([]byte, 1<<20)))} {
		is(t, r.CheckMapped(ptr, 1), cuda.ErrBadPointer)
	}
}

func TestPoolMemory(t *testing.T) {
	r := newRig(t, 0)
	const size = 1 << 20
	ptr, err := cudadouble.AllocPool(r, size)
	ok(t, err)
	defer func() { ok(t, r.Free(ptr)) }()
	got, err := r.Describe(ptr + 5)
	if want := (cuda.PointerInfo{Type: cuda.MemoryDevice, Base: ptr, Size: size}); got != want || err != nil {
		t.Errorf("Describe = %+v, %v; want %+v", got, err, want)
	}
	is(t, r.CheckMapped(ptr, size), nil)
	is(t, r.CheckMapped(ptr, size+1), cuda.ErrBadPointer)
}

func TestVirtualMemoryInPieces(t *testing.T) {
	r := newRig(t, 0)
	const piece = cudadouble.PieceSize
	ptr, unmap, err := cudadouble.MapVirtual(r, true, true, false, true, false)
	ok(t, err)
	defer func() { ok(t, unmap()) }()
	for i := range cuda.DevicePtr(5) {
		info, err := r.Describe(ptr + i*piece)
		t.Logf("piece %d at %d: %+v, %v", i, ptr+i*piece, info, err)
	}
	is(t, r.CheckMapped(ptr+1, 2*piece-1), nil)
	is(t, r.CheckMapped(ptr+3*piece, piece), nil)
	is(t, r.CheckMapped(ptr+1, 2*piece), cuda.ErrBadPointer)
	is(t, r.CheckMapped(ptr, 4*piece), cuda.ErrBadPointer)
	is(t, r.CheckMapped(ptr+4*piece, 1), cuda.ErrBadPointer)

	s, want := r.stream(), pattern(2, piece)
	ok(t, r.CopyToDevice(ptr+piece/2, want, s))
	if !bytes.Equal(r.read(ptr+piece/2, piece, s), want) {
		t.Error("the bytes across two pieces differ")
	}
}

func TestAnotherDevicesThingsAreRefused(t *testing.T) {
	needDouble(t)
	ours, theirs := newRig(t, 0), newRig(t, 1)
	ptr := theirs.alloc(8)
	if got, err := ours.Describe(ptr); got.Device != 1 || err != nil {
		t.Errorf("Describe = %+v, %v", got, err)
	}
	is(t, ours.CheckMapped(ptr, 8), cuda.ErrBadPointer)
	is(t, ours.CheckStream(theirs.stream()), cuda.ErrForeignStream)
}
