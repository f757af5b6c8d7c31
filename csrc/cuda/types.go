package cuda

import "fmt"

// A Device is the ordinal of a GPU among those that the process can see.
type Device int

// A DevicePtr is an address in GPU memory. The host cannot dereference it.
type DevicePtr uint64

// A ContextHandle is a CUcontext. Zero is none.
type ContextHandle uintptr

// A Stream is a CUstream.
type Stream uintptr

// The streams that every context has.
const (
	StreamDefault   Stream = 0
	StreamLegacy    Stream = 1
	StreamPerThread Stream = 2 // a different stream on each thread
)

// An Event is a CUevent. Zero is none.
type Event uintptr

// A Direction says which way a copy goes.
type Direction int

// The directions.
const (
	ToDevice Direction = iota
	ToHost
)

// A Copy is one range to move. Host is the address of registered memory, which has to stay in place
// until the stream has run the copy.
type Copy struct {
	Device DevicePtr
	Host   uintptr
	Len    int64
	// With Rows above 1, so many rows of Len bytes are packed on the host, and start Pitch apart on the device.
	Rows, Pitch int64
}

// MaxPitch is the most that every device allows.
const MaxPitch = 1<<31 - 1

// A Version is the newest CUDA that a driver supports, as 1000*major + 10*minor.
type Version int

func (v Version) String() string { return fmt.Sprintf("%d.%d", v/1000, v%1000/10) }

// A UUID identifies a GPU, or a partition of one.
type UUID [16]byte

// String gives the form that nvidia-smi prints for a whole GPU.
func (u UUID) String() string {
	return fmt.Sprintf("GPU-%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
}

// An Attribute is a numeric property of a device.
type Attribute int32

// The attributes that Penstock asks for.
const (
	ComputeCapabilityMajor Attribute = 75
	ComputeCapabilityMinor Attribute = 76
	// UsesHostPointers is 1 if the GPU reaches registered host memory at the host's own address.
	UsesHostPointers Attribute = 91
)

// A MemoryType says where memory is.
type MemoryType int

// The memory types. Managed memory counts as MemoryDevice.
const (
	MemoryHost   MemoryType = 1
	MemoryDevice MemoryType = 2
)

// PointerInfo is what the driver knows of an address.
type PointerInfo struct {
	Type    MemoryType
	Device  Device
	Managed bool
	Virtual bool      // mapped with cuMemMap, so the memory may go on in another piece
	Base    DevicePtr // the start of the allocation, or of the mapped piece
	Size    int64     // counted from Base
}
