package safetensors

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tensor"
)

// A writer deals the bytes of one save to its files, and commits each when it is full.
type writer struct {
	from    target.Target
	host    *aio.Handle // for the headers, and the tensors in host memory
	dir     string
	like    string // the file whose permissions new ones get
	inOrder bool   // the file system takes no other writes
	batches iter.Seq2[[]Data, error]
	written func() // called once all the tensors have been read

	images []image       // those that are not committed
	draft  *commit.Draft // of the first, or nil
	slots  []slot        // of the first: those that are not full
	filled int64         // of the first slot
	writes []target.Write
}

// write commits all the images.
func (w *writer) write(ctx context.Context) (err error) {
	defer func() {
		if w.draft != nil { // after an error, or a stream's panic
			err = errors.Join(err, w.draft.Abort())
		}
	}()
	for batch, err := range w.batches {
		for i := 0; i < len(batch) && err == nil; i++ {
			err = w.deal(ctx, batch[i])
		}
		if err == nil {
			err = w.flush(ctx)
		}
		if err != nil {
			return err
		}
	}
	w.written()
	if err := w.advance(ctx); err != nil || len(w.images) == 0 {
		return err
	}
	return fmt.Errorf("the bytes end %d short of the end of tensor %q: %w", w.slots[0].Bytes-w.filled, clip(w.slots[0].Name), fs.ErrInvalid)
}

// deal notes the writes for the next bytes.
func (w *writer) deal(ctx context.Context, d Data) error {
	if err := checkMemory(w.from, d); err != nil {
		return fmt.Errorf("a part of a batch: %w", err)
	}
	for at := int64(0); at < tensor.Memory(d).Len(); {
		if err := w.advance(ctx); err != nil {
			return err
		}
		if len(w.images) == 0 {
			return fmt.Errorf("there are more bytes than the tensors have: %w", fs.ErrInvalid)
		}
		s, from := &w.slots[0], tensor.Memory(d)
		n := min(tensor.Memory(d).Len()-at, s.Bytes-w.filled)
		if n < tensor.Memory(d).Len() {
			var err error
			if from, err = from.Slice(at, n); err != nil {
				return err
			}
		}
		w.writes = append(w.writes, target.Write{From: from, Off: int64(len(w.images[0].Header)) + s.Off + w.filled, Sums: s.Sums})
		at += n
		w.filled += n
	}
	return nil
}

// advance moves on to the next slot that has room, and commits the images that it leaves.
func (w *writer) advance(ctx context.Context) (err error) {
	for len(w.images) > 0 && err == nil {
		switch {
		case w.draft == nil:
			err = w.begin(ctx)
		case len(w.slots) == 0:
			err = w.commit(ctx)
		case w.filled < w.slots[0].Bytes:
			return nil
		default:
			w.slots, w.filled = w.slots[1:], 0
		}
	}
	return err
}

func (w *writer) begin(ctx context.Context) (err error) {
	img := &w.images[0]
	if w.draft, err = commit.FSOf(ctx).BeginLike(join(w.dir, img.Name), w.like); err != nil {
		return err
	}
	w.slots = img.Slots
	if w.inOrder {
		_, err = w.draft.File.Write(img.Header)
		return err
	}
	hostio.Preallocate(w.draft.File, img.Size())
	img.BeginSums()
	return nil
}

func (w *writer) commit(ctx context.Context) error {
	img := &w.images[0]
	if err := w.flush(ctx); err != nil {
		return err
	}
	if img.Summed() {
		if err := img.Seal(); err != nil {
			return err
		}
	}
	if !w.inOrder {
		if err := w.writeRanges(ctx, target.Target{Host: w.host}, []target.Write{{From: target.Data{Host: img.Header}}}); err != nil {
			return err
		}
	}
	draft := w.draft
	w.draft, w.images = nil, w.images[1:]
	return draft.Commit()
}

// flush does the writes that have been noted. The handles join neighbouring tensors into aligned writes.
func (w *writer) flush(ctx context.Context) error {
	writes := w.writes
	w.writes = nil
	slices.SortFunc(writes, func(a, b target.Write) int { return cmp.Compare(a.Off, b.Off) })
	if w.inOrder && len(writes) > 0 {
		return w.writeInOrder(ctx, writes)
	}
	var onGPU, onHost []target.Write
	for _, write := range writes {
		if write.From.GPU != nil {
			onGPU = append(onGPU, write)
		} else {
			onHost = append(onHost, write)
		}
	}
	if err := w.writeRanges(ctx, w.from, onGPU); err != nil {
		return err
	}
	return w.writeRanges(ctx, target.Target{Host: w.host}, onHost)
}

func (w *writer) writeRanges(ctx context.Context, from target.Target, writes []target.Write) error {
	if len(writes) == 0 {
		return nil
	}
	f, err := from.Adopt(w.draft.File)
	if err != nil {
		return err
	}
	for i := range writes {
		writes[i].File = f
	}
	_, err = from.StartWriteJoined(ctx, writes).Wait()
	return cmp.Or(err, f.Close())
}

func (w *writer) writeInOrder(ctx context.Context, writes []target.Write) error {
	out, window := bufio.NewWriterSize(w.draft.File, 1<<20), make([]byte, 8<<20)
	for _, write := range writes {
		err := write.From.Scan(ctx, window, func(part []byte, _ int64) error {
			_, err := out.Write(part)
			return err
		})
		if err != nil {
			return err
		}
	}
	return out.Flush()
}
