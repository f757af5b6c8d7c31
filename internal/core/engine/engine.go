// Package engine moves chunks between descriptors and memory. It has no policy: it reports each
// system call's result as it came, and its callers split, align and retry.
package engine

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/csrc/kaio"
	"github.com/penstock-go/penstock/csrc/uring"
	"github.com/penstock-go/penstock/internal/core/route"
)

// A Kind names an engine.
type Kind int

// The engines. Package aio documents them.
const (
	Auto Kind = iota
	Threads
	KernelAIO
	Uring
)

var kindNames = []string{"auto", "threads", "kernel-aio", "io_uring"}

func (k Kind) String() string {
	if k < 0 || int(k) >= len(kindNames) {
		return fmt.Sprintf("Engine(%d)", int(k))
	}
	return kindNames[k]
}

// MarshalText implements encoding.TextMarshaler.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText accepts the engines' names, and the other words that people use for them.
func (k *Kind) UnmarshalText(text []byte) error {
	switch name := strings.ToLower(string(text)); name {
	case "kernel_aio", "kaio", "aio", "libaio", "async_io":
		*k = KernelAIO
	case "uring", "io-uring":
		*k = Uring
	default:
		i := slices.Index(kindNames, name)
		if i < 0 {
			return fmt.Errorf("unknown engine %q (use %s): %w", text, strings.Join(kindNames, ", "), fs.ErrInvalid)
		}
		*k = Kind(i)
	}
	return nil
}

// PathOf returns the path under which the bytes of an engine are counted.
func PathOf(k Kind) route.Path { return route.Threads + route.Path(k-Threads) }

// A Descriptor is an open file, with its number at hand.
type Descriptor struct {
	File *os.File
	FD   int
}

// An Op is one read or write.
type Op struct {
	Tag   int // below the queue's depth, and unique among the ops in the queue
	File  *Descriptor
	Write bool
	Buf   []byte // not empty
	Off   int64
}

// A Completion is the result of an Op. N may be short, and is 0 at the end of the file.
type Completion struct {
	Tag int
	N   int
	Err error
}

// A Queue runs ops concurrently. One goroutine uses it, and never has more ops in it than its depth.
// Every op gets exactly one completion, after which nothing touches its buffer.
type Queue interface {
	// Push adds an op, which may wait for the next Submit or Wait.
	Push(op Op)
	// Submit starts the pushed ops.
	Submit()
	// Wait submits, then returns at least atLeast completions. They are valid until the next call.
	Wait(atLeast int) []Completion
	// Close releases a queue that has no ops in it.
	Close() error
}

// Preferred returns the engines of this binary in the order in which Auto tries them.
func Preferred() (kinds []Kind) {
	if uring.Built {
		kinds = append(kinds, Uring)
	}
	if kaio.Built {
		kinds = append(kinds, KernelAIO)
	}
	return append(kinds, Threads)
}

// Open returns a queue of the given kind, which is not Auto.
func Open(kind Kind, depth int) (Queue, error) {
	switch kind {
	case KernelAIO:
		return openKernelAIO(depth)
	case Uring:
		return openUring(depth)
	default:
		return NewThreads(depth), nil
	}
}
