package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/ranks"
	"github.com/penstock-go/penstock/internal/record"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tensor"
)

// A Checkpoint is one whose records and headers have been checked.
type Checkpoint struct {
	Path     string
	Step     int64              // -1 if it was not saved as a step
	Tensors  []safetensors.Info // whole
	Metadata map[string]string
	// State has an element for each rank that saved. It is nil for what PyTorch saved.
	State []State
	// Skipped says what is wrong with each newer step that [Latest] passed over.
	Skipped []error

	fsys    fs.FS
	run     string
	checked bool
	first   *record.Record
}

// Read checks the checkpoint in a folder, without reading tensor data. It also takes one that PyTorch saved, and any
// model that [safetensors.Load] takes.
func Read(ctx context.Context, path string) (*Checkpoint, error) {
	return readIn(ctx, nil, path)
}

// ReadFS is [Read] for a checkpoint in fsys, as [safetensors.LoadFS] takes it.
func ReadFS(ctx context.Context, fsys fs.FS, name string) (*Checkpoint, error) {
	return readIn(ctx, storage.Required(fsys), name)
}

func readIn(ctx context.Context, fsys fs.FS, name string) (*Checkpoint, error) {
	c, err := read(ctx, fsys, name)
	if err != nil {
		return nil, fmt.Errorf("checkpoint: %w", err)
	}
	return c, nil
}

func read(ctx context.Context, fsys fs.FS, path string) (*Checkpoint, error) {
	in, err := storage.In(ctx, fsys)
	if err != nil {
		return nil, err
	}
	// The records come first, so that Load notices if the step has been replaced since.
	records, recordErr := record.ReadAll(in.FilesOf(path))
	contents, err := weights.Inspect(ctx, path, &weights.LoadOptions{FS: fsys, Format: weights.Safetensors})
	if err != nil {
		return nil, err
	}
	if info, err := in.Stat(path); recordErr != nil && !errors.Is(recordErr, record.ErrNone) && (err != nil || info.IsDir()) {
		return nil, fmt.Errorf("%s: %w", path, recordErr)
	}
	c := &Checkpoint{Path: path, Step: -1, Metadata: contents.Metadata, fsys: fsys, checked: true}
	for _, e := range contents.Tensors {
		c.Tensors = append(c.Tensors, e.Info)
	}
	for _, r := range records {
		c.State = append(c.State, r.State)
	}
	if len(records) > 0 {
		c.first = records[0]
		if s, ok := parseStep(c.first.Name); ok {
			c.Step = s.number
		}
	}
	return c, nil
}

// LoadOptions refines a load.
type LoadOptions struct {
	// These are as in [safetensors.LoadOptions].
	Verify     safetensors.Verify
	OnProgress func(done, total int64)
}

// Load fills pieces, however the tensors were cut when they were saved, and reads no stored piece that it does not need.
// It fails before reading if the checkpoint lacks a tensor, or has it with another type or shape. opts may be nil.
//
// The model has the same pieces as its tensors. It owns the memory of those that were given without Data.
func Load[H safetensors.Handle](ctx context.Context, h H, c *Checkpoint, pieces []Piece, opts *LoadOptions) (*safetensors.Model, error) {
	if c == nil || !c.checked {
		return nil, fmt.Errorf("checkpoint: load: the checkpoint does not come from Latest or Read: %w", fs.ErrInvalid)
	}
	parts, err := c.partsFor(pieces)
	if err != nil {
		return nil, fmt.Errorf("checkpoint: load %s: %w", c.Path, err)
	}
	opts = cmp.Or(opts, &LoadOptions{})
	m, err := safetensors.Load(ctx, h, c.Path, &safetensors.LoadOptions{
		FS:     c.fsys,
		Filter: func(t safetensors.Info) bool { return parts[t.Name] != nil },
		Parts:  func(t safetensors.Info) ([]safetensors.Part, error) { return parts[t.Name], nil },
		Verify: opts.Verify, OnProgress: opts.OnProgress,
	})
	if err != nil {
		return nil, fmt.Errorf("checkpoint: %w", err)
	}
	if len(m.Tensors) != len(pieces) || c.wasReplaced(ctx) {
		return nil, errors.Join(fmt.Errorf("checkpoint: load %s: it has been replaced since it was found. Find it again", c.Path), m.Free())
	}
	return m, nil
}

func (c *Checkpoint) wasReplaced(ctx context.Context) bool {
	in, err := storage.In(ctx, c.fsys)
	if err != nil || c.first == nil {
		return false
	}
	now := ranks.FirstRecord(in, c.Path) // none, if it was pruned while its open files were read
	return now != nil && !now.SameSave(c.first)
}

func (c *Checkpoint) partsFor(pieces []Piece) (map[string][]safetensors.Part, error) {
	stored := make(map[string]safetensors.Info, len(c.Tensors))
	for _, t := range c.Tensors {
		stored[t.Name] = t
	}
	parts := make(map[string][]safetensors.Part, len(pieces))
	for i := range pieces {
		p := &pieces[i]
		start, full, err := p.place()
		t, found := stored[p.Name]
		switch name := tensor.Clip(p.Name); {
		case err != nil:
			return nil, err
		case !found:
			return nil, fmt.Errorf("it has no tensor %q: %w", name, fs.ErrInvalid)
		case parts[p.Name] != nil:
			return nil, fmt.Errorf("tensor %q is given twice: %w", name, fs.ErrInvalid)
		case t.DType != p.DType || !slices.Equal(t.Shape, full):
			return nil, fmt.Errorf("tensor %q was saved as %s %v, and is asked for as %s %v: %w", name, t.DType, t.Shape, p.DType, full, fs.ErrInvalid)
		}
		part := safetensors.Part{Into: p.Data}
		for d, n := range p.Shape {
			if n < full[d] {
				part.More = append(part.More, safetensors.Slice{Dim: d, Start: start[d], End: start[d] + n})
			}
		}
		parts[p.Name] = []safetensors.Part{part}
	}
	return parts, nil
}
