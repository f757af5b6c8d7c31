package safetensors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"path/filepath"
	"strings"
	"sync"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/base/nilctx"
	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/core/gpu"
	"github.com/penstock-go/penstock/internal/core/track"
	stformat "github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tensor"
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
	// HostSnapshot is Snapshot for a program without a GPU.
	HostSnapshot *aio.Buffer
	// Checksums adds the CRC32C of the header and of each block of each tensor, which loads then verify.
	// Other libraries take them for metadata.
	Checksums bool
	// Name, for a folder, replaces "model" in the names of its files: "adapter_model" for peft, and
	// "diffusion_pytorch_model" for diffusers. Variant, such as "fp16", is added as those libraries add it.
	Name, Variant string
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
	s, err := newSaver(ctx, h, path, infos, opts)
	if err == nil {
		err = s.hold(tensors)
	}
	if err != nil {
		s.finish(err)
		return &s.Saving
	}
	forPath, forSnapshot := joinLines(s.place(), s.snapshot)
	go func() {
		defer forSnapshot.leave()
		defer forPath.leave()
		err := s.takeSnapshot(ctx, forSnapshot)
		if err == nil {
			err = s.run(ctx, forPath, func(yield func([]Data, error) bool) { yield(s.data, nil) })
		}
		s.finish(err)
	}()
	return &s.Saving
}

// SaveStream is [Save] for tensors that are never all in memory. batches gives the bytes of all the tensors,
// in their order and cut anywhere. Each batch is written before the next is asked for, and may then be reused;
// some tens of megabytes in each keep a disk busy. An error from batches ends the save. It takes no snapshot.
func SaveStream[H Handle](ctx context.Context, h H, path string, tensors []Info, batches iter.Seq2[[]Data, error], opts *SaveOptions) error {
	s, err := newSaver(ctx, h, path, tensors, opts)
	if err == nil && (batches == nil || s.snapshot != snapshot{}) {
		err = fmt.Errorf("a stream needs batches, and takes no snapshot: %w", fs.ErrInvalid)
	}
	if err == nil {
		forPath, _ := joinLines(s.place(), snapshot{})
		defer forPath.leave()
		s.streamed = true
		err = s.run(ctx, forPath, batches)
	}
	s.finish(err)
	return s.err
}

type saver struct {
	Saving
	from     target.Target
	given    string      // the path, for errors
	path     string      // absolute
	names    *modelNames // nil for one file
	images   []image
	metadata map[string]string
	streamed bool
	data     []Data // by tensor
	snapshot snapshot
	held     []*gpu.View // kept from Free until release
	release  func()
}

// newSaver runs on the caller's goroutine, and keeps nothing of the arguments. After an error too, finish is to be called.
func newSaver[H Handle](ctx context.Context, h H, path string, tensors []Info, opts *SaveOptions) (s *saver, err error) {
	s = &saver{Saving: Saving{released: make(chan struct{}), done: make(chan struct{})}, given: path}
	s.release = sync.OnceFunc(func() {
		for _, v := range s.held {
			v.Release()
		}
		close(s.released)
	})
	if ctx == nil {
		return s, nilctx.Err
	}
	if s.from, err = target.Of(any(h).(track.Handle)); err != nil {
		return s, err
	}
	if err := s.plan(tensors, cmp.Or(opts, &SaveOptions{})); err != nil {
		return s, fmt.Errorf("%w: %w", err, fs.ErrInvalid)
	}
	s.path, err = commit.Absolute(path)
	return s, err
}

func (s *saver) plan(tensors []Info, opts *SaveOptions) (err error) {
	s.snapshot = snapshot{opts.Snapshot, opts.HostSnapshot}
	metadata := map[string]string{}
	if !strings.HasSuffix(strings.ToLower(s.given), fileSuffix) {
		metadata["format"] = "pt"
		if s.names, err = newModelNames(opts.Name, opts.Variant); err != nil {
			return err
		}
	}
	maps.Copy(metadata, opts.Metadata)
	switch {
	case s.given == "" || strings.HasSuffix(strings.ToLower(s.given), indexSuffix):
		return fmt.Errorf("name a folder, or a file that ends in %s", fileSuffix)
	case opts.MaxShardBytes < 0:
		return fmt.Errorf("MaxShardBytes is %d", opts.MaxShardBytes)
	case opts.MaxShardBytes > 0 && s.names == nil:
		return errors.New("shards need a folder, and this is the name of one file")
	case opts.Name+opts.Variant != "" && s.names == nil:
		return errors.New("the options Name and Variant need a folder, and this is the name of one file")
	case opts.Snapshot != nil && opts.HostSnapshot != nil:
		return errors.New("both Snapshot and HostSnapshot are set")
	}
	if err := stformat.CheckTensors(tensors, metadata); err != nil {
		return err
	}
	s.images, s.metadata = stformat.LayOut(tensors, opts.MaxShardBytes, opts.Checksums), metadata
	return nil
}

// hold takes the tensors' memory.
func (s *saver) hold(tensors []Tensor) error {
	var total int64
	s.data = make([]Data, len(tensors))
	for i, t := range tensors {
		err := checkMemory(s.from, t.Data)
		if size := t.Size(); err == nil && tensor.Memory(t.Data).Len() != size {
			err = fmt.Errorf("its dtype and shape make %d bytes, but it has %d: %w", size, tensor.Memory(t.Data).Len(), fs.ErrInvalid)
		}
		if view := gpu.Unseal(t.GPU); err == nil && t.GPU != nil {
			if err = view.Acquire(); err == nil {
				s.held = append(s.held, view)
			}
		}
		if err != nil {
			return fmt.Errorf("tensor %q: %w", clip(t.Name), err)
		}
		s.data[i] = t.Data
		total += tensor.Memory(t.Data).Len()
	}
	if room := int64(len(s.snapshot.bytes())); s.snapshot != (snapshot{}) && room < total {
		return fmt.Errorf("the tensors have %d bytes, and the snapshot has room for %d: %w", total, room, fs.ErrInvalid)
	}
	return nil
}

func checkMemory(from target.Target, d Data) error {
	if d.Strides != nil {
		return fmt.Errorf("it has Strides, and a save takes only packed memory: %w", fs.ErrInvalid)
	}
	return from.Check(tensor.Memory(d))
}

// target returns the folder, and the name in it of the file that the save replaces or supersedes.
func (s *saver) target() (dir, base string) {
	if s.names != nil {
		return s.path, s.names.single
	}
	return filepath.Split(s.path)
}

// place is the same for all the spellings of a target. A link in the file's own name is replaced, and so not followed.
func (s *saver) place() string {
	dir, base := s.target()
	return filepath.Join(commit.Resolve(dir), base)
}

func (s *saver) run(ctx context.Context, forPath ticket, batches iter.Seq2[[]Data, error]) (err error) {
	w := &writer{from: s.from, host: s.from.Host, images: s.images, batches: batches, written: s.release}
	// Only now, as thousands of tensors take a good part of the time that their snapshot does.
	for i := range s.images {
		if err := s.images[i].EncodeHeader(s.metadata); err != nil {
			return err
		}
	}
	if err := forPath.wait(ctx); err != nil {
		return err
	}
	dir, base := s.target()
	if err := commit.FSOf(ctx).MakeDir(dir); err != nil {
		return err
	}
	if w.inOrder, err = commit.Probe(dir); err != nil {
		return err
	}
	if w.inOrder && (s.streamed || s.images[0].Summed()) {
		return fmt.Errorf("a save with checksums, or from a stream, writes the header last, and %w", commit.ErrInOrder)
	}
	if s.from.GPU != nil { // which writes no host memory, and a header is that
		if w.host, err = aio.New(s.from.GPU.Config().IO); err != nil {
			return err
		}
		defer func() { err = cmp.Or(err, w.host.Close()) }()
	}
	w.dir = dir
	if s.names != nil {
		return w.saveFolder(ctx, s.names)
	}
	commit.FSOf(ctx).RemoveAllDead(dir)
	s.images[0].Name = base
	return w.write(ctx)
}

func (s *saver) finish(err error) {
	s.release()
	if err != nil {
		s.err = fmt.Errorf("safetensors: save %s: %w", s.given, err)
	}
	s.images, s.metadata, s.data, s.held = nil, nil, nil, nil
	close(s.done)
}
