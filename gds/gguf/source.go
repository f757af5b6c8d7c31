package gguf

import (
	"context"
	"fmt"
	"io/fs"
	"slices"

	"github.com/penstock-go/penstock/internal/weights"
)

// Contents is what the headers of a model say.
type Contents struct {
	Tensors   []Entry  // part by part, in the order of their bytes
	Metadata  Metadata // of all the parts; where they differ, the first one's
	Conflicts []Conflict
}

// A Conflict is a metadata key to which two parts give different values, as when they come from different models.
type Conflict struct {
	Key   string
	Files [2]string
}

// Inspect checks and lists a file, a split model or a folder, without reading tensor data.
func Inspect(path string) (*Contents, error) {
	return InspectFS(context.Background(), weights.OS, path)
}

// InspectFS is [Inspect] for a model in fsys, as [LoadFS] takes it. It fetches little more than the headers,
// and ends early with ctx.
func InspectFS(ctx context.Context, fsys fs.FS, name string) (*Contents, error) {
	in, err := weights.In(ctx, fsys)
	if err != nil {
		return nil, fmt.Errorf("gguf: inspect %s: %w", name, err)
	}
	src, err := openSource(ctx, in, weights.Query{Path: name, Format: weights.GGUF})
	if err != nil {
		return nil, fmt.Errorf("gguf: %w", err)
	}
	src.parts.close()
	return &src.Contents, nil
}

// A source is a model whose headers have been checked.
type source struct {
	Contents
	parts parts
}

// A part is one file of a model, or its only one.
type part struct {
	header
	name   string
	object *weights.Object
}

// parts has nil for those that are not open yet.
type parts []*part

func openSource(ctx context.Context, in weights.FS, q weights.Query) (*source, error) {
	found, err := in.Find(q)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", q.Path, err)
	}
	named, err := openPart(in, found.Name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", found.Name, err)
	}
	src := &source{}
	if src.parts, err = openSiblings(in, named); err == nil {
		err = src.gather(ctx)
	}
	if err != nil {
		named.object.Close()
		src.parts.close()
		return nil, fmt.Errorf("%s: %w", found.Name, err)
	}
	return src, nil
}

func openPart(in weights.FS, name string) (*part, error) {
	object, err := in.Open(name)
	if err != nil {
		return nil, err
	}
	h, err := readHeader(object, object.Size())
	if err != nil {
		object.Close()
		return nil, err
	}
	for i := range h.entries {
		h.entries[i].File = name
	}
	return &part{h, name, object}, nil
}

// gather fills Contents from the parts.
func (src *source) gather(ctx context.Context) error {
	var metadata []weights.MetadataOf[Value]
	for _, p := range src.parts {
		src.Tensors = append(src.Tensors, p.entries...)
		metadata = append(metadata, weights.MetadataOf[Value]{File: p.name, Values: p.metadata})
	}
	merged, conflicts, err := weights.MergeMetadata(ctx, metadata, func(key string) bool { return key == partNumberKey || key == alignmentKey })
	src.Metadata = merged
	for _, c := range conflicts {
		src.Conflicts = append(src.Conflicts, Conflict(c))
	}
	return err
}

// forLoader returns src without its format. The entries are in the order of src.Tensors.
func (src *source) forLoader() *weights.Source {
	all := &weights.Source{}
	all.Entries = slices.Grow(all.Entries, len(src.Tensors))
	for i, p := range src.parts {
		all.Objects = append(all.Objects, p.object)
		for _, e := range p.entries {
			elems, bytes := e.Type.Block()
			block := weights.Block{Elems: elems, Bytes: bytes}
			all.Entries = append(all.Entries, weights.Entry{Name: e.Name, Block: block, Shape: e.Shape, Object: i, Off: e.Offset, Size: e.size})
		}
	}
	return all
}

func (all parts) close() {
	for _, p := range all {
		if p != nil {
			p.object.Close()
		}
	}
}
