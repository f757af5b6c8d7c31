package safetensors

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"iter"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/base/nilctx"
	"github.com/penstock-go/penstock/internal/save"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/target"
)

// SaveOptions refines a save.
type SaveOptions struct {
	// Metadata goes into each file. If it is empty, or the save is to a folder, "format": "pt" is added unless
	// that key is set, as the transformers library asks for it.
	Metadata map[string]string
	// MaxShardBytes, for a folder, is the most tensor data in one file. Zero means no limit.
	MaxShardBytes int64
	// Snapshot, if set, is pinned memory for all the tensors' bytes. They are copied there first, which
	// releases the sources at the speed of the link. Pinning is slow, so keep it for the next save, which
	// waits until this one has finished with it.
	Snapshot *gds.HostBuffer
	// HostSnapshot is Snapshot for a program without a GPU.
	HostSnapshot *aio.Buffer
	// Checksums has no effect.
	//
	// Deprecated: Every save has checksums.
	Checksums bool
	// SingleFile makes the path one file, whatever its name ends in.
	SingleFile bool
	// Name, for a folder, replaces "model" in the names of its files: "adapter_model" for peft, and
	// "diffusion_pytorch_model" for diffusers. Variant, such as "fp16", is added as those libraries add it.
	Name, Variant string
}

// A Saving is a save in progress.
type Saving struct {
	released <-chan struct{}
	done     chan struct{}
	err      error
}

// Released is closed once the tensors' memory may be changed or freed. That is no sign of success.
func (s *Saving) Released() <-chan struct{} { return s.released }

// Done is closed when the save is durable, or has failed.
func (s *Saving) Done() <-chan struct{} { return s.done }

// Wait waits until Done, and returns nil only if the save is durable.
func (s *Saving) Wait() error {
	<-s.done
	return s.err
}

// Save is [StartSave], then Wait.
func Save[H Handle](ctx context.Context, h H, path string, tensors []Tensor, opts *SaveOptions) error {
	return StartSave(ctx, h, path, tensors, opts).Wait()
}

// StartSave saves tensors in the background. A gds.Handle takes GPU and host tensors, and an aio.Handle
// host tensors; it must stay open until Done. opts may be nil.
//
// path is local, or an s3:// address in a program that imports package remote/s3.
// A path that ends in ".safetensors" is one file. Any other is a model folder, which gets model.safetensors,
// or shards and model.safetensors.index.json. Either replaces the other, and inherits its permissions. Of the
// folder's other files, only shards from this package's earlier saves are deleted. Folders are made if need be.
//
// Saves to one place finish in the order in which they were started, however its path is spelled. If one fails
// or is cancelled, the path has the previous checkpoint, or the new one if only the tidying failed.
func StartSave[H Handle](ctx context.Context, h H, path string, tensors []Tensor, opts *SaveOptions) *Saving {
	infos := make([]Info, len(tensors))
	for i, t := range tensors {
		infos[i] = t.Info
	}
	s := &Saving{done: make(chan struct{})}
	opts = cmp.Or(opts, &SaveOptions{})
	from, model, err := planSave(ctx, any(h).(weights.Handle), path, infos, opts)
	var src *save.Source
	if err == nil {
		src, err = save.Hold(from, model.Place, tensors, save.Snapshot{Pinned: opts.Snapshot, Plain: opts.HostSnapshot})
	}
	if err != nil {
		s.released, s.err = s.done, saveError(path, err)
		close(s.done)
		return s
	}
	s.released = src.Released()
	go func() {
		defer src.Close() // last, so that the next save to this place begins after this one is Done
		defer close(s.done)
		defer src.Release()
		s.err = saveError(path, model.Save(ctx, src, openStore))
	}()
	return s
}

// SaveStream is [Save] for tensors that are never all in memory. batches gives the bytes of all the tensors,
// in their order and cut anywhere. Each batch is written before the next is asked for, and may then be reused;
// some tens of megabytes in each keep a disk busy. An error from batches ends the save. It takes no snapshot.
func SaveStream[H Handle](ctx context.Context, h H, path string, tensors []Info, batches iter.Seq2[[]Data, error], opts *SaveOptions) error {
	opts = cmp.Or(opts, &SaveOptions{})
	if opts.Snapshot != nil || opts.HostSnapshot != nil {
		return saveError(path, fmt.Errorf("a stream takes no snapshot: %w", fs.ErrInvalid))
	}
	from, model, err := planSave(ctx, any(h).(weights.Handle), path, tensors, opts)
	if err != nil {
		return saveError(path, err)
	}
	src, err := save.Stream(from, model.Place, batches)
	if err != nil {
		return saveError(path, err)
	}
	defer src.Close()
	return saveError(path, model.Save(ctx, src, openStore))
}

// openStore is a variable so that tests can inject faults.
var openStore storage.StoreOpener = storage.OpenStore

func planSave(ctx context.Context, h weights.Handle, path string, tensors []Info, opts *SaveOptions) (from target.Target, model *save.Model, err error) {
	if ctx == nil {
		return from, nil, nilctx.Err
	}
	if from, err = target.Of(h); err == nil {
		model, err = save.PlanModel(path, tensors, save.ModelOptions{
			Metadata: opts.Metadata, MaxShardBytes: opts.MaxShardBytes, SingleFile: opts.SingleFile, Name: opts.Name, Variant: opts.Variant,
		})
	}
	return from, model, err
}

func saveError(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("safetensors: save %s: %w", storage.Shown(path), err)
}
