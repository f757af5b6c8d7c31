// Package gds moves data between files and GPU memory, in parallel and asynchronously.
//
// A [Handle] has two ways to do so. Where the machine has GPUDirect Storage, libcufile has the disk do DMA to the GPU.
// Everywhere else, and for data in the page cache, the staged pipeline reads blocks into a small pool of
// pinned buffers while earlier blocks cross the PCIe link. [Mode] chooses, and [Request.Route] tells which
// way carried the bytes, and why.
//
// The CUDA driver and libcufile are loaded at run time, so a program that imports this package builds
// without a CUDA toolkit and starts without a GPU.
//
// # The contract
//
// That of package [aio] holds here too: any length, offset and address; any goroutine; a request is done
// only when nothing can touch its buffer; no error goes unreported. Besides:
//
//   - A handle works in its device's primary context, which the CUDA runtime and PyTorch use too. It
//     touches no other device, and every call leaves the thread's current context as it was.
//   - Calls work while a thread captures a CUDA graph, and leave the capture and the thread's capture mode
//     alone. Only work on the capturing stream itself is refused.
//   - A plain request is not ordered against any stream, the default one included. Kernels that use the
//     buffer must have finished before the request starts. Once it is done, any work that is launched
//     afterwards, on any stream, sees the data. The same goes for the copy methods of [Buffer].
//     For ordering without waiting, use a [Stream].
//   - Misuse is an error: [fs.ErrClosed] after Free or Close, [syscall.EBUSY] for a Free during a transfer,
//     and [fs.ErrInvalid] for a slice out of range or a buffer of another device.
//   - A handle leaves cuFile's settings as it found them. To learn whether a file gets DMA, it raises the level of
//     cuFile's statistics for one call, and may start them. It also discards cuFile's log, unless one is configured.
package gds
