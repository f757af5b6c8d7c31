package safetensors

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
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
	// Conflicts are as in [Contents]. With any, the shards may well be from different saves.
	Conflicts []Conflict
	// Unverified is how many of the tensors' bytes were compared with no checksum. See [Verify].
	Unverified int64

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
	return LoadFS(ctx, h, weights.OS, path, opts)
}

// LoadFS is [Load] for a file, an index or a folder in fsys, whose root is ".". Package remote has file systems for
// HTTP and the Hugging Face Hub, and package remote/s3 for S3.
//
// Any file system works whose files are [io.ReaderAt]. An [*os.File] is read as Load reads it, and any other through
// [aio.Handle.OpenSource]. A file that has the method Source() [aio.Source] is read through that, and closed with it.
func LoadFS[H Handle](ctx context.Context, h H, fsys fs.FS, name string, opts *LoadOptions) (m *Model, err error) {
	err = withSource(ctx, h, fsys, name, opts, func(to target.Target, src *source) error {
		all := entries(src.entries())
		loaded, err := weights.Load(ctx, to, src.forLoader(), opts.forLoader(all))
		if err != nil {
			return err
		}
		m = &Model{Metadata: src.metadata, Conflicts: src.conflicts, Route: loaded.Route, byName: loaded.ByName, onGPU: loaded.GPU}
		m.Tensors = slices.Grow(m.Tensors, len(loaded.Tensors))
		for _, t := range loaded.Tensors {
			m.Tensors = append(m.Tensors, all.tensor(t))
			m.Unverified += t.Unverified
		}
		return nil
	})
	return m, err
}

// withSource runs load with the headers checked, and names the package and the model in its error.
func withSource[H Handle](ctx context.Context, h H, fsys fs.FS, name string, opts *LoadOptions, load func(target.Target, *source) error) error {
	to, handleErr := target.Of(h)
	in, err := weights.In(ctx, fsys)
	if err := cmp.Or(handleErr, err); err != nil {
		return fmt.Errorf("safetensors: load %s: %w", name, err)
	}
	opts = cmp.Or(opts, &LoadOptions{})
	q := weights.Query{Path: name, Format: weights.Safetensors, Variant: opts.Variant}
	defer in.PrepareFor(to, q)()
	src, err := openSource(ctx, in, q, opts.Filter != nil)
	if err != nil {
		return fmt.Errorf("safetensors: %w", err)
	}
	defer src.close()
	err = cmp.Or(src.checkComplete(ctx, opts.Filter), weights.CheckRoomForTables(src.count()))
	if err == nil {
		err = load(to, src)
	}
	if err != nil {
		return fmt.Errorf("safetensors: load %s: %w", name, err)
	}
	return nil
}
