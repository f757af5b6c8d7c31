package model

import (
	"context"
	"fmt"
	"path"

	"github.com/penstock-go/penstock/gds/gguf"
	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/record"
	"github.com/penstock-go/penstock/internal/weights"
)

// Info describes a tensor.
type Info struct {
	Name  string
	Type  string  // by the format's name for it
	Shape []int64 // outermost first
	Bytes int64
}

func ofSafetensors(t safetensors.Info) Info { return Info{t.Name, string(t.DType), t.Shape, t.Size()} }

func ofGGUF(t gguf.Info) Info { return Info{t.Name, t.Type.String(), t.Shape, t.Size()} }

// An Entry is a tensor as it lies in a file.
type Entry struct {
	Info
	File   string
	Offset int64
}

// Contents is what a model's headers say.
type Contents struct {
	Model
	Entries []Entry
	// Metadata has GGUF's values as text, with long arrays shortened. MetadataTypes is nil for safetensors.
	Metadata, MetadataTypes map[string]string
	Notes, Warnings         []string // for the user
}

// Bytes returns the size of all the tensors.
func (c *Contents) Bytes() (n int64) {
	for _, e := range c.Entries {
		n += e.Bytes
	}
	return n
}

// Inspect detects the model, and checks and lists it without reading tensor data.
func (in Input) Inspect(ctx context.Context) (*Contents, error) {
	m, err := in.Detect(ctx)
	if err != nil {
		return nil, err
	}
	// Given the folder, the readers outlast a save that replaces its files. They take no variant.
	name := m.Name
	if m.Variant != "" {
		name = m.found
	}
	c := &Contents{Model: m}
	if m.Format == weights.GGUF {
		err = c.readGGUF(ctx, name)
	} else {
		err = c.readSafetensors(ctx, name)
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Contents) readSafetensors(ctx context.Context, name string) error {
	read, err := safetensors.InspectFS(ctx, c.fsys(), name)
	if err != nil {
		return err
	}
	c.Metadata, c.Entries = read.Metadata, make([]Entry, len(read.Tensors))
	for i, e := range read.Tensors {
		c.Entries[i] = Entry{ofSafetensors(e.Info), e.File, e.Offset}
	}
	c.Notes = firstFew(read.PassedOver, "tensors were passed over", func(e safetensors.Entry) string {
		return fmt.Sprintf("passed over tensor %q in %s, as the index does not list it there", weights.Clip(e.Name), e.File)
	})
	c.Checksums, c.Warnings = read.Checksums, describeConflicts(read.Conflicts)
	if _, placed := read.Metadata[record.PlacesKey]; placed && record.IsShard(path.Base(c.found)) {
		c.Warnings = append(c.Warnings, name+" has only one rank's pieces of a checkpoint. Name its folder for the whole tensors")
	}
	return nil
}

func (c *Contents) readGGUF(ctx context.Context, name string) error {
	read, err := gguf.InspectFS(ctx, c.fsys(), name)
	if err != nil {
		return err
	}
	c.Entries = make([]Entry, len(read.Tensors))
	for i, e := range read.Tensors {
		c.Entries[i] = Entry{ofGGUF(e.Info), e.File, e.Offset}
	}
	c.Metadata, c.MetadataTypes = map[string]string{}, map[string]string{}
	for key, value := range read.Metadata {
		if err := ctx.Err(); err != nil {
			return err
		}
		c.Metadata[key], c.MetadataTypes[key] = value.String(), value.Type()
	}
	c.Warnings = describeConflicts(read.Conflicts)
	return nil
}

func describeConflicts[Conflict safetensors.Conflict | gguf.Conflict](all []Conflict) []string {
	return firstFew(all, "metadata keys disagree", func(conflict Conflict) string {
		c := weights.Conflict(conflict)
		return fmt.Sprintf("%s and %s disagree on the metadata %q, as when they come from different saves", c.Files[0], c.Files[1], weights.Clip(c.Key))
	})
}

// firstFew describes the first things, and counts the rest.
func firstFew[Thing any](all []Thing, rest string, describe func(Thing) string) (lines []string) {
	const most = 5
	for i, thing := range all {
		if i == most && len(all) > most+1 {
			return append(lines, fmt.Sprintf("%d more %s", len(all)-most, rest))
		}
		lines = append(lines, describe(thing))
	}
	return lines
}
