package cufiledouble

import (
	"errors"
	"sync/atomic"
	"syscall"

	"github.com/penstock-go/penstock/csrc/cufile"
)

// A Personality is the kind of machine that the double pretends to be on.
type Personality struct {
	NVFS        bool // nvidia-fs is loaded. Without it, everything goes by POSIX
	AllowCompat bool // with NVFS and without this, device memory always goes by DMA
	DMA         bool // with both of those, whether it really does
	Stats       bool // cufile.json turns on level 3

	// What goes by POSIX even with compatibility mode off.
	POSIXWrites   bool
	POSIXAsync    bool  // batches and streams
	POSIXMaxBytes int64 // calls of up to this size

	UncountedAsync bool // batches and streams are missing from each GPU's counts
}

// Personalities that tests often want.
var (
	CompatOnly = Personality{AllowCompat: true}
	DirectOnly = Personality{NVFS: true}
	StockDGX   = Personality{NVFS: true, AllowCompat: true, DMA: true}
	MixedDMA   = Personality{NVFS: true, AllowCompat: true, Stats: true, DMA: true}
	MixedPOSIX = Personality{NVFS: true, AllowCompat: true, Stats: true}
)

// SetPersonality takes effect with the next call.
func SetPersonality(p Personality) {
	s := &control.set
	s.posixMaxBytes.Store(p.POSIXMaxBytes)
	for word, on := range map[*atomic.Int64]bool{
		&s.nvfs: p.NVFS, &s.allowCompat: p.AllowCompat, &s.dma: p.DMA, &s.stats: p.Stats,
		&s.posixWrites: p.POSIXWrites, &s.posixAsync: p.POSIXAsync, &s.uncountedAsync: p.UncountedAsync,
	} {
		var v int64
		if on {
			v = 1
		}
		word.Store(v)
	}
}

// RefuseFiles makes the registration of every file fail with code. Zero ends that.
func RefuseFiles(code cufile.Code) { control.set.refuseAll.Store(int64(code)) }

// RefuseFile makes the registration of the file now at path fail with code, under any name.
func RefuseFile(path string, code cufile.Code) error { return addFileRule(path, int64(code)) }

// SendByPOSIX keeps one file from DMA wherever compatibility mode is allowed.
func SendByPOSIX(path string) error {
	const byPOSIX = -1
	return addFileRule(path, byPOSIX)
}

func addFileRule(path string, code int64) error {
	device, inode, err := identify(path)
	if err != nil {
		return err
	}
	n := int(control.set.fileRules.Load())
	if n == len(control.set.fileRule) {
		return errors.New("the cuFile double has no room for a rule on another file")
	}
	rule := &control.set.fileRule[n]
	rule.device.Store(device)
	rule.inode.Store(inode)
	rule.code.Store(code)
	control.set.fileRules.Add(1)
	return nil
}

// RefuseBuffersAbove makes registering more than size bytes at once fail with CodeGPUMemoryPinningFailed.
func RefuseBuffersAbove(size int64) { control.set.bufferLimit.Store(size + 1) }

// SetBatchLimit replaces the limit of 128 entries in a batch.
func SetBatchLimit(entries int) { control.set.batchLimit.Store(int64(entries)) }

// ShortCounts makes every transfer stop after size bytes. Zero ends that.
func ShortCounts(size int64) { control.set.shortCount.Store(size) }

// ShortenNextStreamOp makes the next transfer that a stream reaches stop after size bytes.
func ShortenNextStreamOp(size int64) { nextStreamResult(size) }

// FailNextStreamOp makes the next transfer that a stream reaches move nothing and store code.
func FailNextStreamOp(code cufile.Code) { nextStreamResult(-int64(code)) }

func nextStreamResult(result int64) {
	control.set.streamResult.Store(result)
	control.set.streamResultSet.Store(1)
}

// AnyFunction makes FailNth count every call that can fail.
const AnyFunction = ""

// FailNth makes the n-th call of function from now fail with code, once; 1 is the next. A failed
// deregistration, cancel or close still takes effect.
func FailNth(function string, n int, code cufile.Code) { failNth(function, n, int64(code)) }

// FailNthErrno is FailNth with -1 and an errno. Only cuFileRead and cuFileWrite can report one:
// other functions fail with CodeInternalError.
func FailNthErrno(function string, n int, errno syscall.Errno) { failNth(function, n, int64(errno)) }

func failNth(function string, n int, code int64) {
	s := &control.set
	s.failIn.Store(0)
	clear(s.failFunction[:])
	copy(s.failFunction[:len(s.failFunction)-1], function)
	s.failCode.Store(code)
	s.failFired.Store(0)
	s.failIn.Store(int64(n))
}

// Fired reports whether the failure last asked for has happened.
func Fired() bool { return control.set.failFired.Load() != 0 }
