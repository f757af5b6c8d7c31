// Package model is the command's one way to a model of any format, from any source. It tells the format by
// the content, and gives every format's tensors the same types.
package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/weights"
)

// An Input is a file or a folder that a user has named.
type Input struct {
	FS      fs.FS // nil for a local path
	Name    string
	Variant string
	Address string // of FS and Name together, fit for a message
}

func (in Input) fsys() fs.FS { return cmp.Or(in.FS, weights.OS) }

// Explain adds the address to an error that lacks it, as the names in an FS say little alone.
func (in Input) Explain(err error) error {
	if err == nil || strings.Contains(err.Error(), in.Address) {
		return err
	}
	if cause := errors.Unwrap(err); cause != nil && err.Error() == in.Name+": "+cause.Error() {
		err = cause
	}
	return fmt.Errorf("%s: %w", in.Address, err)
}

// OpenOn opens the input as a plain file of a handle.
func (in Input) OpenOn(ctx context.Context, to target.Target) (target.File, error) {
	if in.FS == nil {
		return to.OpenFile(in.Name, os.O_RDONLY, 0)
	}
	files, err := weights.In(ctx, in.FS)
	if err != nil {
		return nil, err
	}
	file, err := files.OpenOn(to, in.Name)
	return file, in.Explain(err)
}

// A Model is an input whose format is known.
type Model struct {
	Input
	Format    weights.Format
	Checksums bool // every file has them; only Inspect finds out

	found string // the file or index that stands for it
}

// Detect finds the model and its format, and checks no header. A file of no known format is taken to be what
// its name says, or else safetensors, whose reader then says what it is.
func (in Input) Detect(ctx context.Context) (Model, error) {
	files, err := weights.In(ctx, in.fsys())
	if err != nil {
		return Model{}, err
	}
	found, err := files.Find(weights.Query{Path: in.Name, Variant: in.Variant})
	if err != nil {
		return Model{}, fmt.Errorf("%s: %w", in.Name, err)
	}
	format := found.Format
	if format == "" {
		format = cmp.Or(formatOf(files, in.Name), weights.Safetensors)
	}
	return Model{Input: in, Format: format, found: found.Name}, nil
}

// Resembles returns the format that a file's first bytes or else its name suggest, or "".
func (in Input) Resembles(ctx context.Context) weights.Format {
	files, err := weights.In(ctx, in.fsys())
	if err != nil {
		return ""
	}
	return formatOf(files, in.Name)
}

// formatOf leaves errors to whoever reads the file next.
func formatOf(files weights.FS, name string) weights.Format {
	start := make([]byte, weights.StartBytes)
	var n int
	if file, err := files.Open(name); err == nil {
		n, _ = file.ReadAt(start, 0)
		file.Close()
	}
	return cmp.Or(weights.FormatOf(start[:n]), files.FormatNamed(name))
}
