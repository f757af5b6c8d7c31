// Package cudadouble gives tests a strict stand-in for libcuda.so.1, written in C and loaded by the
// real loader. Call [Install] from TestMain, before anything loads the driver.
//
// It is as unforgiving as a driver is allowed to be:
//   - Each thread has its own stack of contexts, and memory, streams and events work only in theirs.
//   - Device addresses cannot be dereferenced and are never reused. Fresh memory up to 8 MiB is junk.
//   - Copies run late, and touch registered host memory only when they run.
//   - One thread runs the callbacks of all streams, and refuses them every CUDA call.
//   - With CUDA_DEVICE_MAX_CONNECTIONS=1, all the streams of a device share one queue.
//   - Freeing or unregistering memory waits for all queued work, and keeps other calls out meanwhile.
//   - Beside a capture, a thread that is not relaxed may not allocate, free, pin or wait. Only fills can be
//     captured. Any other use of a capturing stream ruins the capture.
//
// Misuse fails the call and is kept for [Violations]. The state belongs to the process, so tests that
// inject faults or count resources cannot run in parallel. The controls panic if the double cannot be
// built, because a test that went on would check nothing.
package cudadouble
