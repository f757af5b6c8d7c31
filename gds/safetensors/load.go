package safetensors

import (
	"context"
	"fmt"
	"slices"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/weights"
)

// A Model is loaded tensors. Like a buffer, it outlives the handle that loaded it.
type Model struct {
	Tensors  []Tensor // in the order of [Contents]
	Metadata map[string]string
	Route    gds.Route // for a load to the host, only IO and Fallbacks are set

	byName map[string]int
	onGPU  target.Data // the one allocation behind the tensors that Load placed there
}

// Tensor returns the tensor of that name, or nil.
func (m *Model) Tensor(name string) *Tensor {
	if i, ok := m.byName[name]; ok {
		return &m.Tensors[i]
	}
	return nil
}

// Free releases the memory that Load allocated. Tensors in the caller's own memory are not affected.
// Host memory is left to the garbage collector, so slices of it that are still in use stay valid.
func (m *Model) Free() error {
	if err := m.onGPU.Free(); err != nil {
		return err
	}
	m.Tensors, m.byName, m.onGPU = nil, nil, target.Data{}
	return nil
}

// Load reads a file, an index of shards or a model folder into the handle's kind of memory. opts may be nil.
//
// The tensors that it places in one memory share one allocation, each at a multiple of 256 bytes. If that
// would not fit, it fails before reading, with the sizes and an error that matches [syscall.ENOMEM].
func Load[H Handle](ctx context.Context, h H, path string, opts *LoadOptions) (*Model, error) {
	return load(ctx, h, weights.FS{}, path, opts)
}

func load[H Handle](ctx context.Context, h H, in weights.FS, path string, opts *LoadOptions) (m *Model, err error) {
	err = withSource(h, in, path, func(to target.Target, src source) error {
		all := entries(src.entries())
		loaded, err := weights.Load(ctx, to, src.forLoader(), opts.forLoader(all))
		if err != nil {
			return err
		}
		m = &Model{Metadata: src.metadata(), Route: loaded.Route, byName: loaded.ByName, onGPU: loaded.GPU}
		m.Tensors = slices.Grow(m.Tensors, len(loaded.Tensors))
		for _, t := range loaded.Tensors {
			m.Tensors = append(m.Tensors, all.tensor(t))
		}
		return nil
	})
	return m, err
}

// withSource runs load with the headers of path checked, and names the package and the path in its error.
func withSource[H Handle](h H, in weights.FS, path string, load func(target.Target, source) error) error {
	to, err := target.Of(h)
	if err != nil {
		return fmt.Errorf("safetensors: %w", err)
	}
	if to.GPU != nil && in.Local() && looksLarge(path) {
		defer weights.Prepare(to.GPU)()
	}
	src, err := openSource(in, path)
	if err != nil {
		return fmt.Errorf("safetensors: %w", err)
	}
	defer src.close()
	if err := load(to, src); err != nil {
		return fmt.Errorf("safetensors: load %s: %w", path, err)
	}
	return nil
}
