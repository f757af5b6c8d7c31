// Package cuda is the part of the CUDA driver API that Penstock uses. It opens libcuda.so.1 at run
// time through its own declarations (abi.h), so neither building nor starting a program needs CUDA.
//
// It is not API: it may change in any release.
//
// A CUDA context belongs to a thread, and a goroutine can change threads between two calls. So each
// call into the driver pushes the context, works and pops it within one C call. Every method is safe
// from any goroutine, and leaves the thread's current context as it was.
//
// While any thread captures a graph in CUDA's global mode, allocating, freeing, pinning and waiting fail
// on every other thread and ruin the capture, unless that thread is in relaxed mode. So each call also
// relaxes its thread, and puts the mode back.
//
// Without cgo, on a system other than Linux, or under the tag nocuda, [Built] is false and [Load]
// fails with an error that matches [errors.ErrUnsupported].
package cuda
