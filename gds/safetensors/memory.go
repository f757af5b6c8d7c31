package safetensors

import (
	"fmt"
	"io/fs"
	"os"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/core/hostmem"
)

var errNoHandle = fmt.Errorf("the handle is nil: %w", fs.ErrInvalid)

// A memory is the kind that a handle serves.
type memory interface {
	fmt.Stringer
	// gpu returns nil for the host.
	gpu() *gds.Handle
	holds(Data) bool
	room() (int64, error)
	alloc(n int64) (Data, error)
	// host returns a handle for host memory, and the function that gives it back.
	host() (*aio.Handle, func() error, error)
}

func memoryOf[H Handle](h H) memory {
	if h == nil {
		return nil
	}
	if g, ok := any(h).(*gds.Handle); ok {
		return gpuMemory{g}
	}
	return hostMemory{any(h).(*aio.Handle)}
}

type gpuMemory struct{ h *gds.Handle }

func (m gpuMemory) String() string   { return fmt.Sprintf("GPU %d", m.h.Device().Ordinal) }
func (m gpuMemory) gpu() *gds.Handle { return m.h }
func (gpuMemory) holds(d Data) bool  { return d.Host == nil }

func (m gpuMemory) room() (int64, error) {
	free, _, err := m.h.Memory()
	return free, err
}

func (m gpuMemory) alloc(n int64) (Data, error) {
	b, err := m.h.Alloc(n)
	return Data{GPU: b}, err
}

func (m gpuMemory) host() (*aio.Handle, func() error, error) {
	h, err := aio.New(m.h.Config().IO)
	return h, h.Close, err
}

type hostMemory struct{ h *aio.Handle }

func (hostMemory) String() string       { return "the host" }
func (hostMemory) gpu() *gds.Handle     { return nil }
func (hostMemory) holds(d Data) bool    { return d.GPU == nil }
func (hostMemory) room() (int64, error) { return hostmem.Room(os.DirFS("/")), nil }

// alloc does not lock the memory, which would fault it all in on one thread before any could be read.
func (hostMemory) alloc(n int64) (Data, error) {
	b, err := hostmem.Alloc(n)
	return Data{Host: b}, err
}

func (m hostMemory) host() (*aio.Handle, func() error, error) {
	return m.h, func() error { return nil }, nil
}

// part returns n bytes at off.
func (d Data) part(off, n int64) (Data, error) {
	if d.GPU == nil {
		return Data{Host: d.Host[off : off+n : off+n]}, nil
	}
	view, err := d.GPU.Slice(off, n)
	return Data{GPU: view}, err
}
