package aio

import (
	"fmt"
	"io/fs"
	"os"
	"sync/atomic"

	"github.com/penstock-go/penstock/internal/core/fetch"
	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/core/track"
)

// A Handle owns the workers that move data, and the files opened through it. Make one with [New].
type Handle struct {
	starter
	cfg     hostio.Config
	system  *hostio.System
	ledger  *track.Ledger
	pool    *hostio.Pool
	sources *fetch.Pool
	inline  atomic.Int32 // blocking calls that are running on their callers' goroutines
}

type starter = track.Starter[RowRange, *Request]

// New returns a handle. It fails if a setting is out of range, or a forced engine is not to be had.
func New(cfg Config) (*Handle, error) { return newOn(hostio.Kernel(), cfg) }

func newOn(system *hostio.System, cfg Config) (*Handle, error) {
	resolved, err := hostio.Config(cfg).Resolve()
	if err != nil {
		return nil, fmt.Errorf("aio: %w", err)
	}
	pool, err := system.NewPool(resolved)
	if err != nil {
		return nil, fmt.Errorf("aio: %w", err)
	}
	h := &Handle{cfg: resolved, system: system, ledger: track.NewLedger("aio", resolved.MaxPending), pool: pool, sources: new(fetch.Pool)}
	h.ledger.Counters.Logger = cfg.Logger
	h.starter = track.NewStarter(h.startRows)
	return h, nil
}

// Config returns the settings in force, with the defaults filled in. An automatic Engine or Cache
// stays automatic: see [Handle.Engine] and [Request.Route] for what they chose.
func (h *Handle) Config() Config { return Config(h.cfg) }

// Engine returns the engine that carries the handle's direct I/O to local disks. It is never EngineAuto.
func (h *Handle) Engine() Engine { return h.pool.Engines.Kind() }

// Open opens a file for reading.
func (h *Handle) Open(name string) (*File, error) { return h.OpenFile(name, os.O_RDONLY, 0) }

// Create creates or truncates a file, and opens it for reading and writing.
func (h *Handle) Create(name string) (*File, error) {
	return h.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o666)
}

// OpenFile is [os.OpenFile] for a regular file or a block device. O_APPEND is refused, and O_DIRECT
// means [CacheDirect] for this file.
func (h *Handle) OpenFile(name string, flag int, perm fs.FileMode) (*File, error) {
	return h.register(h.system.Open(h.ledger, name, flag, perm, h.cfg.Cache))
}

// Adopt returns a File for what f has open. The caller still owns f, whose flags and offset do not
// change, and may close it at any time. A file with O_APPEND is refused. As with any second
// descriptor of a file, closing ours drops the process's fcntl locks on it.
func (h *Handle) Adopt(f *os.File) (*File, error) {
	return h.register(h.system.Adopt(h.ledger, f, h.cfg.Cache))
}

func (h *Handle) register(file *hostio.File, err error) (*File, error) {
	if err == nil {
		err = file.Register(h.ledger, nil, nil)
	}
	if err != nil {
		return nil, err
	}
	return &File{h: h, host: file}, nil
}

// Wait waits for every request started so far. It returns the number that have finished since the
// last Wait and, once, the first error that no [Request.Wait] collected. Blocking calls do not count.
func (h *Handle) Wait() (completed int, err error) { return h.ledger.Wait() }

// Stats returns the handle's counters.
func (h *Handle) Stats() Stats { return Stats(h.ledger.Stats()) }

// Close waits for pending requests, closes the handle's files and ends its workers. It reports what
// Wait would. To make it quick, cancel the requests first. Buffers stay valid.
func (h *Handle) Close() error {
	return h.ledger.Close(func() error {
		h.sources.Close()
		return h.pool.Close()
	})
}
