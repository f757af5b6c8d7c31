package cudadouble

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"

	"github.com/penstock-go/penstock/csrc/cuda"
)

// A CaptureMode is a thread's CUstreamCaptureMode.
type CaptureMode int64

// The capture modes.
const (
	CaptureGlobal CaptureMode = iota
	CaptureThreadLocal
	CaptureRelaxed
)

// ExchangeCaptureMode sets the mode of the calling thread, which must be locked, and returns the old one.
// It works with the real driver too.
func ExchangeCaptureMode(mode CaptureMode) (CaptureMode, error) {
	words := []int64{int64(mode)}
	err := callForeign("foreign_exchange_mode", words)
	return CaptureMode(words[0]), err
}

// BlockingStream makes a stream that synchronises with the legacy one. It works with the real driver too.
func BlockingStream(ctx cuda.Context) (cuda.Stream, error) {
	words := []int64{0}
	err := foreign(ctx, "foreign_blocking_stream", words)
	return cuda.Stream(words[0]), err
}

// Capture runs during on a thread that is capturing a graph on s in global mode, as PyTorch does. It fails
// unless the graph then holds only what Capture put there, and replays. It works with the real driver too.
func Capture(ctx cuda.Context, s cuda.Stream, during func()) (err error) {
	const size, value = 4096, 0x5C
	ptr, err := ctx.Alloc(size)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, ctx.Free(ptr)) }()
	got := make([]byte, size)
	if err := ctx.CopyToDevice(ptr, got, s); err != nil {
		return err
	}

	words := []int64{int64(s), int64(ptr), size, value, 0}
	if err := captureDuring(ctx, words, during); err != nil {
		return err
	}
	if nodes := words[4]; nodes != 1 {
		return fmt.Errorf("the graph has %d nodes, and one was captured", nodes)
	}
	if err := ctx.CopyToHost(ptr, got, s); err != nil {
		return err
	}
	if bytes.Count(got, []byte{value}) != size {
		return errors.New("the graph did not fill its memory")
	}
	return nil
}

// captureDuring ends the capture even if during ends its goroutine, as a failing test does.
func captureDuring(ctx cuda.Context, words []int64, during func()) (err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := foreign(ctx, "foreign_begin_capture", words); err != nil {
		return err
	}
	defer func() { err = foreign(ctx, "foreign_end_capture", words) }()
	during()
	return nil
}

// AllocUnrelaxed allocates and frees as a library would that knows nothing of captures.
func AllocUnrelaxed(ctx cuda.Context) error {
	return foreign(ctx, "foreign_alloc_unrelaxed", []int64{int64(CaptureGlobal)})
}
