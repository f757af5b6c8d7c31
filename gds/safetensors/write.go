package safetensors

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/target"
)

// A writer commits the files of one save.
type writer struct {
	from    target.Target
	host    *aio.Handle // for the headers, and the tensors in host memory
	images  []image
	written func() // called once the tensors of the last image have been read
}

// write commits image i under name.
func (w *writer) write(ctx context.Context, i int, name string) error {
	img, written := w.images[i], func() {}
	if i == len(w.images)-1 {
		written = w.written
	}
	if slices.ContainsFunc(img.tensors, func(t Tensor) bool { return t.GPU != nil }) {
		return w.writeRanges(ctx, img, name, written)
	}
	out, err := w.host.NewWriter(ctx, name)
	if err != nil {
		return err
	}
	// Commit reports the first Write that failed.
	_, _ = out.Write(img.header)
	for _, t := range img.tensors {
		_, _ = out.Write(t.Host)
	}
	written()
	return out.Commit()
}

// writeRanges leaves it to package gds to join neighbouring tensors into aligned writes.
func (w *writer) writeRanges(ctx context.Context, img image, name string, written func()) error {
	draft, err := commit.FSOf(ctx).Begin(name)
	if err != nil {
		return err
	}
	hostio.Preallocate(draft.File, img.size)
	onHost := []target.Write{{From: target.Data{Host: img.header}}}
	var onGPU []target.Write
	off := int64(len(img.header))
	for _, t := range img.tensors {
		if write := (target.Write{From: target.Data(t.Data), Off: off}); t.GPU != nil {
			onGPU = append(onGPU, write)
		} else {
			onHost = append(onHost, write)
		}
		off += t.len()
	}
	err = writeAll(ctx, w.from, draft.File, onGPU)
	if err == nil {
		err = writeAll(ctx, target.Target{Host: w.host}, draft.File, onHost)
	}
	written()
	if err != nil {
		return errors.Join(err, draft.Abort())
	}
	return draft.Commit()
}

func writeAll(ctx context.Context, from target.Target, to *os.File, writes []target.Write) error {
	f, err := from.Adopt(to)
	if err != nil {
		return err
	}
	for i := range writes {
		writes[i].File = f
	}
	_, err = from.StartWrite(ctx, writes...).Wait()
	return cmp.Or(err, f.Close())
}
