package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/format"
	layout "github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tensor"
)

// ErrReplaced matches the error of a load from a checkpoint that has been replaced or deleted since it was found.
var ErrReplaced = errors.New("it has been replaced or deleted since it was found. Find it again")

// LoadOptions refines a load.
type LoadOptions struct {
	// These are as in [weights.LoadOptions].
	Verify     weights.Verify
	OnProgress func(done, total int64)
}

// Load fills pieces, however the tensors were cut when they were saved, and opens only the shards that it needs. opts may be
// nil. It fails before it writes to any piece if the checkpoint lacks a tensor, has it with another type or shape, or has been
// replaced. No error matches [fs.ErrNotExist].
//
// The model has the same pieces as its tensors, and its method Tensor gives the first piece of a name. It owns the memory of
// those that were given without Data. For pieces on several GPUs, call Load with each GPU's handle.
func Load[H safetensors.Handle](ctx context.Context, h H, c *Checkpoint, pieces []Piece, opts *LoadOptions) (*weights.Model, error) {
	if c == nil || c.open == nil {
		return nil, fmt.Errorf("checkpoint: load: the checkpoint does not come from Latest or Read: %w", fs.ErrInvalid)
	}
	m, err := c.load(ctx, any(h).(weights.Handle), pieces, cmp.Or(opts, &LoadOptions{}))
	if err != nil {
		return nil, fmt.Errorf("checkpoint: load %s: %w", storage.Shown(c.Path), withoutNotExist(err))
	}
	return m, nil
}

func (c *Checkpoint) load(ctx context.Context, h weights.Handle, pieces []Piece, opts *LoadOptions) (m *weights.Model, err error) {
	parts, boxes, err := c.partsFor(pieces)
	if err != nil {
		return nil, err
	}
	err = c.withSource(ctx, func(in storage.FS, dir string) (*format.Model, error) {
		if c.manifest != nil {
			return c.manifest.OpenShards(in, dir, boxes)
		}
		model, err := openModel(in, dir)
		if err == nil && !slices.EqualFunc(model.Files, c.files, (*storage.Object).SameAs) {
			model.Close()
			return nil, ErrReplaced
		}
		return model, err
	}, func(src *weights.Source) (err error) {
		m, err = src.Load(ctx, h, &weights.LoadOptions{
			Filter: func(t weights.Info) bool { return parts[t.Name] != nil },
			Parts:  func(t weights.Info) ([]weights.Part, error) { return parts[t.Name], nil },
			Verify: opts.Verify, OnProgress: opts.OnProgress,
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	m.Metadata = c.Metadata
	for i := range m.Tensors {
		if t := &m.Tensors[i]; parts[t.Name] == nil {
			t.Name = t.Name[:strings.LastIndex(t.Name, laterPiece)]
		}
	}
	return m, nil
}

// withSource has use read the files that open chooses. It tells a replaced checkpoint from a damaged one.
func (c *Checkpoint) withSource(ctx context.Context, open func(in storage.FS, dir string) (*format.Model, error), use func(*weights.Source) error) error {
	in, dir, done, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer done()
	model, err := open(in, dir)
	if err == nil {
		defer model.Close()
		err = use(format.NewSource(storage.Shown(c.Path), in, layout.Format, model).(*weights.Source))
	}
	if err == nil || c.manifest == nil || ctx.Err() != nil {
		return err
	}
	if c.wasReplaced(ctx) {
		return ErrReplaced
	}
	c.noteDamage(ctx, err)
	return err
}

// laterPiece sets apart the names of a tensor's pieces during a load. No stored name has it, as it is not UTF-8.
const laterPiece = "\xff"

// partsFor checks the pieces, and returns them by the name of their tensor.
func (c *Checkpoint) partsFor(pieces []Piece) (map[string][]weights.Part, map[string][]tensor.Box, error) {
	stored := make(map[string]weights.Info, len(c.Tensors))
	for _, t := range c.Tensors {
		stored[t.Name] = t
	}
	parts, boxes := make(map[string][]weights.Part, len(pieces)), make(map[string][]tensor.Box, len(pieces))
	for i := range pieces {
		p := &pieces[i]
		box, full, err := p.place()
		t, found := stored[p.Name]
		switch name := tensor.Clip(p.Name); {
		case err != nil:
			return nil, nil, err
		case !found:
			return nil, nil, fmt.Errorf("it has no tensor %q: %w", name, fs.ErrInvalid)
		case t.DType != p.DType || !slices.Equal(t.Shape, full):
			return nil, nil, fmt.Errorf("tensor %q was saved as %s %v, and is asked for as %s %v: %w", name, t.DType, t.Shape, p.DType, full, fs.ErrInvalid)
		}
		part := weights.Part{Into: p.Data}
		if n := len(parts[p.Name]); n > 0 {
			part.Name = fmt.Sprint(p.Name, laterPiece, n)
		}
		for d, n := range p.Shape {
			if n < full[d] {
				part.More = append(part.More, weights.Slice{Dim: d, Start: box.Start[d], End: box.Start[d] + n})
			}
		}
		parts[p.Name], boxes[p.Name] = append(parts[p.Name], part), append(boxes[p.Name], box)
	}
	return parts, boxes, nil
}
