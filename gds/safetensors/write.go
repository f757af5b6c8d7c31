package safetensors

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/core/hostio"
)

// A writer commits the files of one save.
type writer struct {
	mover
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
	draft, err := commit.Begin(name)
	if err != nil {
		return err
	}
	hostio.Preallocate(draft.File, img.size)
	f, err := w.adopt(draft.File, true, true)
	if err == nil {
		spans := []span{{f, Data{Host: img.header}, 0}}
		for _, t := range img.tensors {
			before := spans[len(spans)-1]
			spans = append(spans, span{f, t.Data, before.off + before.data.len()})
		}
		_, err = w.move(ctx, true, spans)
	}
	written()
	if err = cmp.Or(err, w.closeFiles()); err != nil {
		return errors.Join(err, draft.Abort())
	}
	return draft.Commit()
}
