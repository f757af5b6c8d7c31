// Package hostio is the policy between files and host memory: which descriptor carries each part of
// a range, alignment, bounce buffers and retries. Packages aio and gds both stand on it.
package hostio

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"runtime"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/core/engine"
)

// A CacheMode says how the page cache is used.
type CacheMode int

// The cache modes. Package aio documents them.
const (
	CacheAuto CacheMode = iota
	CacheDirect
	CacheBuffered
)

var cacheNames = []string{"auto", "direct", "buffered"}

func (m CacheMode) String() string {
	if m < 0 || int(m) >= len(cacheNames) {
		return fmt.Sprintf("CacheMode(%d)", int(m))
	}
	return cacheNames[m]
}

// MarshalText implements encoding.TextMarshaler.
func (m CacheMode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *CacheMode) UnmarshalText(text []byte) error {
	i := slices.Index(cacheNames, strings.ToLower(string(text)))
	if i < 0 {
		return fmt.Errorf("unknown cache mode %q (use %s): %w", text, strings.Join(cacheNames, ", "), fs.ErrInvalid)
	}
	*m = CacheMode(i)
	return nil
}

// Config has the fields of aio.Config, which converts to it.
type Config struct {
	BlockSize, QueueDepth, Parallelism int
	MaxPending                         int
	SingleSubmit, SequentialRequests   bool
	Engine                             engine.Kind
	Cache                              CacheMode
	Logger                             *slog.Logger
}

// The limits of the settings.
const (
	minBlockBytes  = 512
	maxBlockBytes  = 1 << 30
	maxQueueDepth  = 4096
	maxParallelism = 1024
	maxPending     = 1 << 20
	// The thread engine may need a thread for each, and Go ends a process that has 10,000.
	maxInFlight = 4096
)

// Resolve checks c and fills in the defaults.
func (c Config) Resolve() (Config, error) {
	err := errors.Join(
		checkRange("BlockSize", c.BlockSize, minBlockBytes, maxBlockBytes),
		checkRange("QueueDepth", c.QueueDepth, 1, maxQueueDepth),
		checkRange("Parallelism", c.Parallelism, 1, maxParallelism),
		checkRange("MaxPending", c.MaxPending, 1, maxPending),
		checkRange("Engine", int(c.Engine), int(engine.Auto), int(engine.Uring)),
		checkRange("Cache", int(c.Cache), int(CacheAuto), int(CacheBuffered)),
	)
	if err != nil {
		return c, err
	}
	// GOMAXPROCS follows the affinity mask and the cgroup's quota. Beyond 16 workers the memory bus is
	// full, and below 4 the disk waits for a worker that is copying.
	workers := min(max(runtime.GOMAXPROCS(0), 4), 16)
	c.Parallelism = cmp.Or(c.Parallelism, min(workers, maxInFlight/max(c.QueueDepth, 1)))
	c.QueueDepth = cmp.Or(c.QueueDepth, max(64/c.Parallelism, 4))
	c.BlockSize = cmp.Or(c.BlockSize, 1<<20)
	c.MaxPending = cmp.Or(c.MaxPending, 1024)
	if c.QueueDepth*c.Parallelism > maxInFlight {
		return c, &LimitError{fmt.Sprintf("QueueDepth %d times Parallelism %d", c.QueueDepth, c.Parallelism),
			fmt.Sprintf("above the limit of %d blocks in flight", maxInFlight)}
	}
	return c, nil
}

// A LimitError is that of a setting that is out of range. It matches [fs.ErrInvalid].
type LimitError struct{ Setting, Limit string }

func (e *LimitError) Error() string {
	return e.Setting + " is " + e.Limit + ": " + fs.ErrInvalid.Error()
}

func (e *LimitError) Unwrap() error { return fs.ErrInvalid }

func checkRange(name string, value, low, high int) error {
	if value != 0 && (value < low || value > high) {
		return &LimitError{fmt.Sprintf("%s is %d, which", name, value), fmt.Sprintf("outside the limits of %d to %d", low, high)}
	}
	return nil
}
