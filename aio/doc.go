// Package aio moves data between files and host memory, in parallel and asynchronously.
//
// A [Handle] owns a few workers, each with a queue in the kernel. A request is cut into blocks, which
// the workers take in turn. By default, what is in the page cache is copied from there, and the rest
// bypasses it with O_DIRECT.
//
// # The contract
//
//   - Any length, offset and address works. Memory from [Handle.Alloc] saves a copy.
//   - Every method may be called from any goroutine.
//   - A request is done only when nothing can touch its buffer any more, after an error or a cancel too.
//     Until then the caller must not write the buffer, nor read the buffer of a read.
//   - Requests are not ordered against each other. Wait for a write before reading or writing the same bytes.
//     Reads pass queued writes, which are never starved.
//   - A count is of the bytes before the first failure. After a failed or cancelled request the rest of
//     its range is unspecified, in the buffer or the file, and a write may have extended the file to
//     the range's end. A read that meets the end of the file leaves the rest of the buffer alone,
//     unless the file has shrunk since it was opened.
//   - Data is durable once [File.Sync] has returned nil.
//   - An error that nobody waited for is reported by [Handle.Wait] or [Handle.Close].
//   - An automatic setting falls back, and [Request.Route] says why. A forced setting works or fails.
//
// Errors name the operation, the file and the offset, and match their cause with [errors.Is]: an errno,
// [io.EOF], [context.Canceled], [fs.ErrClosed], [fs.ErrInvalid] or [errors.ErrUnsupported].
//
// Without cgo, or on another system than Linux, only [EngineThreads] is available.
package aio
