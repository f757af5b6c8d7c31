package gds

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/core/cufileio"
	"github.com/penstock-go/penstock/internal/core/gpu"
	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/core/route"
	"github.com/penstock-go/penstock/internal/core/sysinfo"
	"github.com/penstock-go/penstock/internal/core/track"
)

// A Handle moves data between files and the memory of one GPU. Make one with [New].
type Handle struct {
	starter
	cfg        Config
	slotBytes  int
	device     *gpu.Device
	system     *hostio.System
	ledger     *track.Ledger
	engines    *hostio.Engines
	queue      *track.Queue[[]RowRange]
	cuFile     *cufileio.Session
	noDMA      *route.Fallback // why ModeAuto need not even open cuFile
	toDevice   *link
	toHost     *link
	pace       *pace
	staging    []stagingMemory // by worker
	pinningAll sync.Once       // for the first long request
	streams    streamSide
	sources    sourceSide
	errs       []error // from each worker's end

	// Calls that use the device outside a request share this, to hold off the end of Close.
	using sync.RWMutex
}

type starter = track.Starter[RowRange, *Request]

// New returns a handle on the device's primary context. Without a GPU, its driver or the cuda op, the
// error matches [errors.ErrUnsupported] and gives the reason.
func New(cfg Config) (*Handle, error) { return newOn(sysinfo.Host{}, hostio.Kernel(), cfg) }

func newOn(host sysinfo.Host, system *hostio.System, cfg Config) (*Handle, error) {
	h, err := newHandle(host, system, cfg)
	if err != nil {
		return nil, fmt.Errorf("gds: %w", err)
	}
	return h, nil
}

func newHandle(host sysinfo.Host, system *hostio.System, cfg Config) (h *Handle, err error) {
	h = &Handle{system: system}
	h.starter = track.NewStarter(h.start)
	if h.cfg, h.slotBytes, err = cfg.resolve(); err != nil {
		return nil, err
	}
	if h.device, err = gpu.Open(cuda.Device(cfg.Device)); err != nil {
		return nil, err
	}
	io := hostio.Config(h.cfg.IO)
	if h.engines, err = system.NewEngines(io); err != nil {
		return nil, errors.Join(err, h.device.Release())
	}
	h.cuFile = &cufileio.Session{Device: h.device, Host: host}
	if err := h.prepareCuFile(); err != nil {
		return nil, errors.Join(err, h.engines.Close(), h.device.Release())
	}
	h.ledger = track.NewLedger("gds", io.MaxPending)
	h.ledger.Counters.Logger = io.Logger
	h.pace = newPace(io.Parallelism)
	h.toDevice, h.toHost = newLink(h.device, cuda.ToDevice, io.Parallelism), newLink(h.device, cuda.ToHost, 1)
	h.staging = make([]stagingMemory, io.Parallelism+1)
	h.staging[io.Parallelism].pageable = true
	h.errs = make([]error, io.Parallelism+1)
	h.queue = track.NewQueue[[]RowRange](io.Parallelism, int64(h.slotBytes), h.work)
	return h, nil
}

// prepareCuFile opens cuFile for a forced mode. ModeAuto puts that off until cuFile has something to do.
func (h *Handle) prepareCuFile() error {
	switch mode := h.cfg.Mode; {
	case mode.forcesCuFile():
		if err := h.cuFile.Open(); err != nil {
			return unavailable(mode, err)
		}
	case mode == ModeAuto:
		if err := h.cuFile.Host.DMASupport(); err != nil {
			h.noDMA = &route.Fallback{Reason: route.NoDMA, Detail: err.Error()}
		}
	}
	return nil
}

// Config returns the settings in force, with the defaults filled in.
func (h *Handle) Config() Config { return h.cfg }

// DeviceInfo identifies a GPU.
type DeviceInfo struct {
	Ordinal    int    `json:"ordinal"`
	Name       string `json:"name"`
	PCIAddress string `json:"pci_address"`
}

// Device describes the handle's GPU.
func (h *Handle) Device() DeviceInfo {
	return DeviceInfo{Ordinal: h.cfg.Device, Name: h.device.Name, PCIAddress: h.device.PCIAddress}
}

// Memory returns the GPU's free and total memory in bytes.
func (h *Handle) Memory() (free, total int64, err error) {
	err = h.do("ask for free memory", func() error {
		free, total, err = h.device.MemInfo()
		return err
	})
	return free, total, err
}

// do runs op while the handle is open, and names it in its error.
func (h *Handle) do(name string, op func() error) error {
	h.using.RLock()
	defer h.using.RUnlock()
	err := track.ErrHandleClosed
	if !h.ledger.Closed() {
		err = op()
	}
	if err != nil {
		return fmt.Errorf("gds: %s: %w", name, err)
	}
	return nil
}

// Open opens a file for reading.
func (h *Handle) Open(name string) (*File, error) { return h.OpenFile(name, os.O_RDONLY, 0) }

// Create creates or truncates a file, and opens it for reading and writing.
func (h *Handle) Create(name string) (*File, error) {
	return h.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o666)
}

// OpenFile is [aio.Handle.OpenFile] for this handle. In [ModeDirect] and [ModeCuFile] it also registers
// the file with cuFile, and fails, with the content untouched, if cuFile will not serve it.
func (h *Handle) OpenFile(name string, flag int, perm fs.FileMode) (*File, error) {
	host, err := h.system.Open(h.ledger, name, flag, perm, h.cfg.IO.Cache)
	if err != nil {
		return nil, err
	}
	return h.register(host)
}

// Adopt is [aio.Handle.Adopt] for this handle.
func (h *Handle) Adopt(f *os.File) (*File, error) {
	host, err := h.system.Adopt(h.ledger, f, h.cfg.IO.Cache)
	if err != nil {
		return nil, err
	}
	return h.register(host)
}

func (h *Handle) register(host *hostio.File) (*File, error) {
	f := &File{h: h, host: host}
	var ready func() error
	if h.cfg.Mode.forcesCuFile() {
		ready = func() error { return f.cuFile().err }
	}
	if err := host.Register(h.ledger, ready, func() error { return f.registration.Deregister() }); err != nil {
		return nil, err
	}
	return f, nil
}

// Wait is [aio.Handle.Wait] for this handle. It covers started copies of its buffers too.
func (h *Handle) Wait() (completed int, err error) { return h.ledger.Wait() }

// Stats returns the handle's counters. PinnedBytes covers staging and [Handle.AllocHost].
func (h *Handle) Stats() aio.Stats { return aio.Stats(h.ledger.Stats()) }

// Close waits for pending requests, then releases the handle's files, streams and staging memory. It reports
// what Wait would. Buffers stay valid until they are freed.
func (h *Handle) Close() error {
	return h.ledger.Close(func() error {
		h.using.Lock()
		defer h.using.Unlock()
		h.queue.Close()
		err := errors.Join(errors.Join(h.errs...), h.sources.close(), h.freeStaging(), h.toDevice.close(), h.toHost.close(), h.streams.close(),
			h.engines.Close(), h.cuFile.Close(), h.device.Release())
		if err != nil {
			return fmt.Errorf("gds: close: %w", err)
		}
		return nil
	})
}
