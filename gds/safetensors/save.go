package safetensors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"strings"
	"sync"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/base/nilctx"
	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/core/gpu"
	"github.com/penstock-go/penstock/internal/target"
)

// SaveOptions refines a save.
type SaveOptions struct {
	// Metadata goes into each file. A save to a folder adds "format": "pt" unless that key is set, as
	// the transformers library asks for it.
	Metadata map[string]string
	// MaxShardBytes, for a folder, is the most tensor data in one file. Zero means no limit.
	MaxShardBytes int64
	// Snapshot, if set, is pinned memory for all the tensors' bytes. They are copied there first, which
	// releases the sources at the speed of the link. Pinning is slow, so keep it for the next save, which
	// waits until this one has finished with it.
	Snapshot *gds.HostBuffer
}

// A Saving is a save in progress.
type Saving struct {
	released, done chan struct{}
	err            error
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
// A path that ends in ".safetensors" is one file. Any other is a model folder, which is made if need be,
// and gets model.safetensors, or shards and model.safetensors.index.json. Either replaces the other. Of
// the folder's other files, only shards from this package's earlier saves are deleted.
//
// Saves to one path finish in the order in which they were started. If one fails or is cancelled, the path
// has the previous checkpoint, or the new one if only the tidying failed.
func StartSave[H Handle](ctx context.Context, h H, path string, tensors []Tensor, opts *SaveOptions) *Saving {
	s := &saver{Saving: Saving{released: make(chan struct{}), done: make(chan struct{})}}
	s.release = sync.OnceFunc(func() {
		for _, v := range s.held {
			v.Release()
		}
		close(s.released)
	})
	finish := func(err error) {
		s.release()
		if err != nil {
			s.err = fmt.Errorf("safetensors: save %s: %w", path, err)
		}
		s.images, s.held = nil, nil
		close(s.done)
	}
	if ctx == nil {
		finish(nilctx.Err)
		return &s.Saving
	}
	var err error
	if s.from, err = target.Of(h); err == nil {
		err = s.prepare(path, tensors, cmp.Or(opts, &SaveOptions{}))
	}
	if err != nil {
		finish(err)
		return &s.Saving
	}
	forPath, forSnapshot := joinLines(filepath.Clean(s.path), s.snapshot)
	go func() {
		defer forSnapshot.leave()
		defer forPath.leave()
		finish(s.run(ctx, forPath, forSnapshot))
	}()
	return &s.Saving
}

type saver struct {
	Saving
	from     target.Target
	path     string // absolute
	toFolder bool
	images   []image
	snapshot *gds.HostBuffer
	held     []*gpu.View // kept from Free until release
	release  func()
}

// prepare runs on the caller's goroutine, and keeps nothing of the arguments but the tensors' memory.
func (s *saver) prepare(path string, tensors []Tensor, opts *SaveOptions) (err error) {
	s.toFolder, s.snapshot = !strings.HasSuffix(strings.ToLower(path), fileSuffix), opts.Snapshot
	metadata := map[string]string{}
	if s.toFolder {
		metadata["format"] = "pt"
	}
	maps.Copy(metadata, opts.Metadata)
	switch {
	case path == "" || strings.HasSuffix(strings.ToLower(path), indexSuffix):
		err = fmt.Errorf("name a folder, or a file that ends in %s", fileSuffix)
	case opts.MaxShardBytes < 0:
		err = fmt.Errorf("MaxShardBytes is %d", opts.MaxShardBytes)
	case opts.MaxShardBytes > 0 && !s.toFolder:
		err = errors.New("shards need a folder, and this is the name of one file")
	default:
		err = checkTensors(tensors, metadata)
	}
	if err == nil {
		s.images, err = layOut(tensors, metadata, opts.MaxShardBytes)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", err, fs.ErrInvalid)
	}
	if s.path, err = commit.Absolute(path); err != nil {
		return err
	}
	return s.hold(tensors)
}

func (s *saver) hold(tensors []Tensor) error {
	var total int64
	for _, t := range tensors {
		if total += t.len(); t.GPU == nil {
			continue
		}
		if s.from.GPU == nil {
			return fmt.Errorf("tensor %q is on a GPU, which needs a gds.Handle: %w", clip(t.Name), fs.ErrInvalid)
		}
		view := gpu.Unseal(t.GPU)
		if err := view.Acquire(); err != nil {
			return fmt.Errorf("tensor %q: %w", clip(t.Name), err)
		}
		s.held = append(s.held, view)
	}
	if s.snapshot != nil && int64(len(s.snapshot.Bytes())) < total {
		return fmt.Errorf("the tensors have %d bytes, and the snapshot has room for %d: %w", total, len(s.snapshot.Bytes()), fs.ErrInvalid)
	}
	return nil
}

func (s *saver) run(ctx context.Context, forPath, forSnapshot ticket) (err error) {
	if s.snapshot != nil {
		if err := forSnapshot.wait(ctx); err != nil {
			return err
		}
		if err := s.takeSnapshot(ctx); err != nil {
			return err
		}
		s.release()
	}
	if err := forPath.wait(ctx); err != nil {
		return err
	}
	w := &writer{from: s.from, host: s.from.Host, images: s.images, written: s.release}
	if s.from.GPU != nil { // which writes no host memory, and a header is that
		if w.host, err = aio.New(s.from.GPU.Config().IO); err != nil {
			return err
		}
		defer func() { err = cmp.Or(err, w.host.Close()) }()
	}
	if s.toFolder {
		return w.saveFolder(ctx, s.path)
	}
	return w.write(ctx, 0, s.path)
}
