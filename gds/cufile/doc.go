// Package cufile is NVIDIA's cuFile API, typed and safe. Most programs want package gds, which is
// faster without GPUDirect and also works without libcufile. This one is for cuFile's own calls, and
// for its settings and statistics, which belong to the process and so reach package gds too.
//
// [Open] gives a [Driver] for one GPU, with which files, buffers, batches and streams are made. Every
// call makes the right CUDA context current and puts the caller's back, and is safe from any goroutine.
// Sizes and offsets are bytes. cuFile also succeeds without DMA, and says so only in its [Stats].
//
// A transfer keeps its memory, file and driver until it has ended, even if the caller drops them.
// A count short of the memory's length always comes with an error. Transfers that are not on a
// [Stream] are not ordered against kernels: wait for those first.
//
// cuFile writes a range whose offset or length is not a multiple of 4096 by rewriting whole blocks.
// So writes that share a block take turns. One that shares a block with a write that is still queued on
// another [Stream] fails with [syscall.EBUSY].
//
// # Errors
//
// A failure of cuFile is an [*Error], which matches its [Code] or its errno. Misuse matches:
//
//   - [io/fs.ErrClosed] for anything used after Close, Deregister, Destroy or Free;
//   - [syscall.EBUSY] for releasing something that a transfer is using, which changes nothing;
//   - [io/fs.ErrInvalid] for a bad argument.
//
// Without libcufile, or with one that is too old for a function, the error matches [errors.ErrUnsupported].
package cufile
