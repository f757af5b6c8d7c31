package cuda

// LibraryEnv names the environment variable that overrides the search for the driver.
const LibraryEnv = "PENSTOCK_CUDA_LIBRARY"

// A Driver is the initialised CUDA driver. Only Retain creates a context.
type Driver interface {
	// Path is the file that was loaded.
	Path() string
	Version() (Version, error)
	DeviceCount() (int, error)
	DeviceName(d Device) (string, error)
	DeviceUUID(d Device) (UUID, error)
	// PCIBusID has the form domain:bus:device.function, in hexadecimal of either case.
	PCIBusID(d Device) (string, error)
	Attribute(d Device, a Attribute) (int, error)
	TotalMemory(d Device) (int64, error)
	// Retain takes a reference to the device's primary context, the one that the CUDA runtime uses.
	Retain(d Device) (Context, error)
}

// A Context is one reference to a primary context. Its methods allocate nothing when they succeed,
// and fail with [ErrInvalidContext] after Release.
type Context interface {
	Device() Device
	// Release drops this reference. The last one destroys the context, with all its memory.
	Release() error
	// Do runs f on a locked thread with the context current, as [Relaxed] does. It does not run f if that fails.
	Do(f func()) error

	Memory
	Streams
}

// Memory is the part of a [Context] that deals with memory.
type Memory interface {
	MemInfo() (free, total int64, err error)
	Alloc(n int64) (DevicePtr, error)
	// Free may wait for all work on the device, and keep other calls waiting meanwhile.
	Free(ptr DevicePtr) error
	// HostRegister pins p for every context. The driver keeps the address, so p must be memory from
	// outside the Go heap, or held by a runtime.Pinner.
	HostRegister(p []byte) error
	// HostUnregister takes the slice that was registered. It may wait as Free does.
	HostUnregister(p []byte) error
	// Describe fails with [ErrBadPointer] if the driver has no memory at ptr.
	Describe(ptr DevicePtr) (PointerInfo, error)
	// CheckMapped fails with [ErrBadPointer] unless the n bytes at ptr are on this context's device,
	// within one allocation or within pieces of virtual memory that leave no gap.
	CheckMapped(ptr DevicePtr, n int64) error
}

// Streams is the part of a [Context] that queues work and waits for it. A call that would touch a
// stream which is capturing a graph does nothing, and fails with [ErrCapturing].
type Streams interface {
	// NewStream makes a stream that does not synchronise with the default one.
	NewStream() (Stream, error)
	DestroyStream(s Stream) error
	SyncStream(s Stream) error
	QueryStream(s Stream) (done bool, err error)
	// CheckStream fails with [ErrForeignStream] if s belongs to another context. The driver cannot
	// tell a stream from a number that never was one, and may crash on that.
	CheckStream(s Stream) error
	// CheckNotCapturing is for work that reaches s through another library.
	CheckNotCapturing(s Stream) error

	// NewEvent makes an event without timing. SyncEvent may spin on it.
	NewEvent() (Event, error)
	DestroyEvent(e Event) error
	SyncEvent(e Event) error
	// PollEvent is SyncEvent that sleeps, and so returns up to a tenth of a millisecond late.
	PollEvent(e Event) error
	// WaitEvent makes later work on s wait for what e has recorded so far.
	WaitEvent(s Stream, e Event) error

	// Enqueue queues the copies, which may run in any order, up to the first that fails. It then records done
	// unless it is zero, even after a failed copy. If the error is from cuEventRecord, only
	// SyncStream can wait for them.
	Enqueue(dir Direction, copies []Copy, s Stream, done Event) error
	// CopyToDevice copies from any memory, after the work on s, and waits.
	CopyToDevice(ptr DevicePtr, p []byte, s Stream) error
	// CopyToHost copies into any memory, after the work on s, and waits.
	CopyToHost(ptr DevicePtr, p []byte, s Stream) error
	// QueueGate puts g on s. If the driver refuses, g counts as reached, with the same error.
	// A gate can be queued once.
	QueueGate(s Stream, g *Gate) error
}
