package save

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tensor"
)

// Write writes and publishes the files, whose headers have been encoded, in the folder dir. A file without a name is only
// summed.
func (s *Source) Write(ctx context.Context, to storage.Store, dir string, files []safetensors.File, opts storage.WriteOptions) (err error) {
	w := &writer{from: s.from, to: to, dir: dir, opts: opts, files: files}
	defer func() {
		if w.draft != nil { // after an error, or a stream's panic
			err = errors.Join(err, w.draft.Abort())
		}
	}()
	for batch, err := range s.batches {
		for i := 0; i < len(batch) && err == nil; i++ {
			err = w.queue(ctx, batch[i])
		}
		if err == nil {
			err = w.flush(ctx)
		}
		if err != nil {
			return err
		}
	}
	s.release()
	if err := w.advance(ctx); err != nil || len(w.files) == 0 {
		return err
	}
	return fmt.Errorf("the bytes end %d short of the end of tensor %q: %w", w.slots[0].Bytes-w.filled, tensor.Clip(w.slots[0].Name), fs.ErrInvalid)
}

// A writer distributes the bytes of one save over its files, and publishes each when it is full.
type writer struct {
	from target.Target
	to   storage.Store
	dir  string
	opts storage.WriteOptions

	files  []safetensors.File // those that are not published
	begun  bool               // the first file
	draft  storage.Draft      // of the first file; nil if that is only summed
	slots  []safetensors.Slot // of the first file: those that are not full
	filled int64              // of the first slot
	writes []target.Write     // queued
	window []byte             // GPU memory passes through it on the way to WriteAt
}

// queue notes the writes for the next bytes.
func (w *writer) queue(ctx context.Context, d tensor.Data) error {
	if err := checkMemory(w.from, d); err != nil {
		return fmt.Errorf("a part of a batch: %w", err)
	}
	all := tensor.Memory(d)
	for at := int64(0); at < all.Len(); {
		if err := w.advance(ctx); err != nil {
			return err
		}
		if len(w.files) == 0 {
			return fmt.Errorf("there are more bytes than the tensors have: %w", fs.ErrInvalid)
		}
		s, from := &w.slots[0], all
		n := min(all.Len()-at, s.Bytes-w.filled)
		if n < all.Len() {
			var err error
			if from, err = all.Slice(at, n); err != nil {
				return err
			}
		}
		w.writes = append(w.writes, target.Write{From: from, Off: int64(len(w.files[0].Header)) + s.Off + w.filled, Sums: s.Sums})
		at += n
		w.filled += n
	}
	return nil
}

// advance moves on to the next slot that has room, and publishes the files that it leaves.
func (w *writer) advance(ctx context.Context) (err error) {
	for len(w.files) > 0 && err == nil {
		switch {
		case !w.begun:
			err = w.begin(ctx)
		case len(w.slots) == 0:
			err = w.publish(ctx)
		case w.filled < w.slots[0].Bytes:
			return nil
		default:
			w.slots, w.filled = w.slots[1:], 0
		}
	}
	return err
}

func (w *writer) begin(ctx context.Context) (err error) {
	f := &w.files[0]
	f.BeginSums()
	w.begun, w.slots = true, f.Slots
	if f.Name != "" {
		w.draft, err = w.to.Create(ctx, path.Join(w.dir, f.Name), f.Size(), w.opts)
		w.opts.Tidy = false
	}
	return err
}

// publish writes the header last, because it holds the checksums.
func (w *writer) publish(ctx context.Context) error {
	f := &w.files[0]
	err := w.flush(ctx)
	if err == nil {
		err = f.Seal()
	}
	if err == nil {
		w.writes = []target.Write{{From: target.Data{Host: f.Header}}}
		err = w.flush(ctx)
	}
	if err != nil {
		return err
	}
	draft := w.draft
	if w.begun, w.draft, w.files = false, nil, w.files[1:]; draft == nil {
		return nil
	}
	return draft.Publish()
}

// flush does the queued writes. The handle takes those to a local file, and joins neighbours into aligned writes. The rest
// pass through host memory: those to a bucket, and those from another GPU than the handle's.
func (w *writer) flush(ctx context.Context) error {
	writes := w.writes
	w.writes = nil
	slices.SortFunc(writes, func(a, b target.Write) int { return cmp.Compare(a.Off, b.Off) })
	var byHandle []target.Write
	for _, write := range writes {
		if w.draft != nil && w.draft.File() != nil && w.from.Check(write.From) == nil {
			byHandle = append(byHandle, write)
		} else if err := w.writeFromHost(ctx, write); err != nil {
			return err
		}
	}
	if len(byHandle) == 0 {
		return nil
	}
	f, err := w.from.Adopt(w.draft.File())
	if err != nil {
		return err
	}
	for i := range byHandle {
		byHandle[i].File = f
	}
	_, err = w.from.StartWriteJoined(ctx, byHandle).Wait()
	return cmp.Or(err, f.Close())
}

func (w *writer) writeFromHost(ctx context.Context, write target.Write) error {
	const windowBytes = 8 << 20
	if w.window == nil && write.From.GPU != nil {
		w.window = make([]byte, windowBytes)
	}
	return write.From.Scan(ctx, w.window, func(part []byte, off int64) (err error) {
		if write.Sums != nil {
			write.Sums.Add(write.Off+off, part)
		}
		if w.draft != nil {
			_, err = w.draft.WriteAt(part, write.Off+off)
		}
		return err
	})
}
