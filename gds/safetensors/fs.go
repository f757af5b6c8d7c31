package safetensors

import (
	"context"
	"fmt"
	"io/fs"
	"iter"

	"github.com/penstock-go/penstock/internal/weights"
)

// LoadFS is [Load] for a file, an index or a folder in fsys, whose root is ".". Package remote has file systems for
// HTTP and the Hugging Face Hub, and package remote/s3 for S3.
//
// Any file system works whose files are [io.ReaderAt]. An [*os.File] is read as Load reads it, and any other through
// [aio.Handle.OpenSource]. A file that has the method Source() [aio.Source] is read through that, and closed with it.
func LoadFS[H Handle](ctx context.Context, h H, fsys fs.FS, name string, opts *LoadOptions) (*Model, error) {
	in, err := weights.In(ctx, fsys)
	if err != nil {
		return nil, fmt.Errorf("safetensors: load %s: %w", name, err)
	}
	return load(ctx, h, in, name, opts)
}

// TensorsFS is [Tensors] for a model in fsys, as [LoadFS] takes it.
func TensorsFS[H Handle](ctx context.Context, h H, fsys fs.FS, name string, opts *LoadOptions) iter.Seq2[*OwnedTensor, error] {
	in, err := weights.In(ctx, fsys)
	if err != nil {
		return func(yield func(*OwnedTensor, error) bool) {
			yield(nil, fmt.Errorf("safetensors: load %s: %w", name, err))
		}
	}
	return tensors(ctx, h, in, name, opts)
}

// InspectFS is [Inspect] for a model in fsys, as [LoadFS] takes it. It fetches only headers.
func InspectFS(ctx context.Context, fsys fs.FS, name string) (*Contents, error) {
	in, err := weights.In(ctx, fsys)
	if err != nil {
		return nil, fmt.Errorf("safetensors: inspect %s: %w", name, err)
	}
	return inspect(in, name)
}
