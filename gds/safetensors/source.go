package safetensors

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/internal/weights"
)

// Contents is what the headers of a checkpoint say.
type Contents struct {
	Tensors  []Entry           // shard by shard, in the order of their bytes
	Metadata map[string]string // of all the shards; where they differ, the first one's
}

// Inspect checks and lists a file, an index of shards or a model folder, without reading tensor data.
func Inspect(path string) (*Contents, error) { return inspect(weights.FS{}, path) }

func inspect(in weights.FS, path string) (*Contents, error) {
	src, err := openSource(in, path)
	if err != nil {
		return nil, fmt.Errorf("safetensors: %w", err)
	}
	defer src.close()
	return &Contents{Tensors: src.entries(), Metadata: src.metadata()}, nil
}

// A shard is a file whose header has been checked.
type shard struct {
	header
	object *weights.Object
}

type source []*shard

func openSource(in weights.FS, path string) (src source, err error) {
	// A save can finish, and remove what it superseded, between two of our opens.
	for range 4 {
		if src, err = openOnce(in, path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return src, err
}

func openOnce(in weights.FS, path string) (source, error) {
	name, err := resolve(in, path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if !isIndex(name) {
		sh, err := openShard(in, name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		return source{sh}, nil
	}
	src, err := openIndexed(in, name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return src, nil
}

func isIndex(name string) bool { return strings.HasSuffix(strings.ToLower(name), ".json") }

// looksLarge reports whether path is likely to keep all of a handle's workers busy.
func looksLarge(path string) bool {
	name, err := resolve(weights.FS{}, path)
	if err != nil {
		return false
	}
	info, err := os.Stat(name)
	return err == nil && (isIndex(name) || info.Size() >= 256<<20)
}

func loadIndex(in weights.FS, name string) (weightMap, error) {
	index, err := in.Open(name)
	if err != nil {
		return nil, err
	}
	defer index.Close()
	return readIndex(index, index.Size())
}

func openIndexed(in weights.FS, name string) (source, error) {
	listed, err := loadIndex(in, name)
	if err != nil {
		return nil, err
	}
	dir, _ := in.Split(name)
	bases := listed.shards()
	src, errs := make(source, len(bases)), make([]error, len(bases))
	var group errgroup.Group
	group.SetLimit(16)
	for i, base := range bases {
		group.Go(func() error {
			src[i], errs[i] = openShard(in, in.Join(dir, base))
			if errs[i] == nil && i >= weights.HeldObjects {
				src[i].object.Close()
			}
			return nil
		})
	}
	_ = group.Wait() // the errors are in errs, whose order does not depend on timing
	for i := 0; i < len(errs) && err == nil; i++ {
		if errors.Is(errs[i], fs.ErrNotExist) {
			err = fmt.Errorf("shard %q, %d of %d, is missing: %w", clip(bases[i]), i+1, len(bases), errs[i])
		} else if errs[i] != nil {
			err = fmt.Errorf("shard %q: %w", clip(bases[i]), errs[i])
		}
	}
	if err == nil {
		err = listed.verify(src)
	}
	if err != nil {
		src.close()
		return nil, err
	}
	return src, nil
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
	return &shard{h, object}, nil
}

func (src source) count() (n int) {
	for _, sh := range src {
		n += len(sh.entries)
	}
	return n
}

func (src source) entries() (all []Entry) {
	all = slices.Grow(all, src.count())
	for _, sh := range src {
		all = append(all, sh.entries...)
	}
	return all
}

// forLoader returns src without its format. The entries are in the order of src.entries.
func (src source) forLoader() *weights.Source {
	all := &weights.Source{Entries: make([]weights.Entry, 0, src.count())}
	for i, sh := range src {
		all.Objects = append(all.Objects, sh.object)
		for _, e := range sh.entries {
			all.Entries = append(all.Entries, weights.Entry{Name: e.Name, Block: e.DType.block(), Shape: e.Shape, Object: i, Off: e.Offset, Size: e.size})
		}
	}
	return all
}

func (src source) metadata() map[string]string {
	all := map[string]string{}
	for i := len(src) - 1; i >= 0; i-- {
		maps.Copy(all, src[i].metadata)
	}
	return all
}

func (src source) close() {
	for _, sh := range src {
		if sh != nil {
			sh.object.Close()
		}
	}
}
