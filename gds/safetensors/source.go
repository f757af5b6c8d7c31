package safetensors

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/record"
	"github.com/penstock-go/penstock/internal/weights"
)

// Contents is what the headers of a checkpoint say.
type Contents struct {
	Tensors   []Entry           // shard by shard, in the order of their bytes
	Metadata  map[string]string // of all the shards; where they differ, the first one's
	Conflicts []Conflict
	// PassedOver are in a shard, but the index does not list them, or lists them in another. They are not loaded.
	PassedOver []Entry
	// Checksums says that every file has them.
	Checksums bool
}

// A Conflict is a metadata key to which two shards give different values, as when they come from different saves.
type Conflict struct {
	Key   string
	Files [2]string
}

// Inspect checks and lists a file, an index of shards or a model folder, without reading tensor data.
func Inspect(path string) (*Contents, error) {
	return InspectFS(context.Background(), weights.OS, path)
}

// InspectFS is [Inspect] for a model in fsys, as [LoadFS] takes it. It fetches only headers, and ends early with ctx.
func InspectFS(ctx context.Context, fsys fs.FS, name string) (*Contents, error) {
	in, err := weights.In(ctx, fsys)
	if err != nil {
		return nil, fmt.Errorf("safetensors: inspect %s: %w", name, err)
	}
	src, err := openSource(ctx, in, weights.Query{Path: name, Format: weights.Safetensors}, false)
	if err != nil {
		return nil, fmt.Errorf("safetensors: %w", err)
	}
	defer src.close()
	c := &Contents{Tensors: src.entries(), Metadata: src.metadata, Conflicts: src.conflicts, PassedOver: src.passedOver}
	c.Checksums = !slices.ContainsFunc(src.shards, func(sh *shard) bool { return sh.sums.Blocks == nil })
	return c, nil
}

// A shard is a file whose header has been checked.
type shard struct {
	header
	name   string
	object *weights.Object
}

// A source is a model whose headers have been checked.
type source struct {
	shards     []*shard
	metadata   map[string]string
	conflicts  []Conflict
	passedOver []Entry
	incomplete *index  // set if the index lists tensors that are not there
	joined     *joined // set if the tensors are in pieces; the shards then have no entries
}

// openSource lets pass an incomplete model if it is lenient. The caller then owes checkComplete.
func openSource(ctx context.Context, in weights.FS, q weights.Query, lenient bool) (*source, error) {
	// A save can finish, and remove what it superseded, between two of our opens.
	const tries = 4
	for try := 1; ; try++ {
		src, err := openOnce(ctx, in, q, lenient, try == tries)
		if try == tries || !errors.Is(err, fs.ErrNotExist) {
			return src, err
		}
	}
}

func openOnce(ctx context.Context, in weights.FS, q weights.Query, lenient, lastTry bool) (*source, error) {
	found, err := in.Find(q)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", q.Path, err)
	}
	src := &source{}
	switch {
	case len(found.Pieces) > 0:
		err = src.openPieces(in, found.Name, found.Pieces)
	case weights.IsIndex(found.Name):
		err = src.openIndexed(in, found.Name, lenient && lastTry)
	default:
		err = src.openFile(in, found.Name)
	}
	if err == nil && !lenient {
		err = src.checkComplete(ctx, nil)
	}
	if err == nil {
		err = src.mergeMetadata(ctx)
	}
	if err != nil {
		src.close()
		return nil, fmt.Errorf("%s: %w", found.Name, err)
	}
	return src, nil
}

func (src *source) openFile(in weights.FS, name string) error {
	sh, err := openShard(in, name)
	if err == nil {
		src.shards = []*shard{sh}
	}
	return err
}

func openShard(in weights.FS, name string) (*shard, error) {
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
	return &shard{h, name, object}, nil
}

// describesItsFile reports whether a metadata key is meant to differ between shards.
func describesItsFile(key string) bool {
	return key == record.PlacesKey || strings.HasPrefix(key, "penstock.")
}

// mergeMetadata adds to the first shard's own map.
func (src *source) mergeMetadata(ctx context.Context) error {
	each := make([]weights.MetadataOf[string], len(src.shards))
	for i, sh := range src.shards {
		each[i] = weights.MetadataOf[string]{File: sh.name, Values: sh.metadata}
	}
	merged, conflicts, err := weights.MergeMetadata(ctx, each, describesItsFile)
	src.metadata = merged
	for _, c := range conflicts {
		src.conflicts = append(src.conflicts, Conflict(c))
	}
	return err
}

func (src *source) count() (n int) {
	for _, sh := range src.shards {
		n += len(sh.entries)
	}
	return n
}

func (src *source) entries() (all []Entry) {
	if src.joined != nil {
		return src.joined.entries
	}
	if len(src.shards) == 1 && src.count() > 0 {
		return src.shards[0].entries
	}
	all = slices.Grow(all, src.count())
	for _, sh := range src.shards {
		all = append(all, sh.entries...)
	}
	return all
}

// forLoader returns src without its format. The entries are in the order of src.entries.
func (src *source) forLoader() *weights.Source {
	all := &weights.Source{Entries: make([]weights.Entry, 0, src.count())}
	for i, sh := range src.shards {
		all.Objects = append(all.Objects, sh.object)
		for k := range sh.entries {
			e := &sh.entries[k]
			all.Entries = append(all.Entries, weights.Entry{Name: e.Name, Block: e.DType.block(), Shape: e.Shape, Object: i, Off: e.Offset, Size: e.size})
			if sh.sums.Blocks != nil {
				all.Entries[len(all.Entries)-1].Pieces = []weights.Piece{sh.piece(e, i, origin[:len(e.Shape)])}
			}
		}
	}
	if src.joined != nil {
		all.Entries = src.joined.forLoader
	}
	return all
}

func (src *source) close() {
	for _, sh := range src.shards {
		sh.object.Close()
	}
}
