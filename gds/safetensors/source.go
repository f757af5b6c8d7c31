package safetensors

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/internal/core/hostio"
)

// Contents is what the headers of a checkpoint say.
type Contents struct {
	Tensors  []Entry           // shard by shard, in the order of their bytes
	Metadata map[string]string // of all the shards; where they differ, the first one's
}

// Inspect checks and lists a file, an index of shards or a model folder, without reading tensor data.
func Inspect(path string) (*Contents, error) {
	src, err := openSource(path)
	if err != nil {
		return nil, fmt.Errorf("safetensors: %w", err)
	}
	defer src.close()
	c := &Contents{Metadata: src.metadata()}
	for _, sh := range src {
		c.Tensors = append(c.Tensors, sh.entries...)
	}
	return c, nil
}

// A shard is open from its header to its last tensor, so a save that replaces it meanwhile does no harm.
type shard struct {
	header
	file *os.File
}

type source []*shard

func openSource(path string) (src source, err error) {
	// A save can finish, and remove what it superseded, between two of our opens.
	for range 4 {
		if src, err = openOnce(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return src, err
}

func openOnce(path string) (source, error) {
	name, err := resolve(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if !strings.HasSuffix(strings.ToLower(name), ".json") {
		sh, err := openShard(name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		return source{sh}, nil
	}
	src, err := openIndexed(name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return src, nil
}

func loadIndex(name string) (weightMap, error) {
	file, size, err := hostio.OpenRegular(name)
	if err != nil {
		return nil, err
	}
	weights, err := readIndex(file, size)
	return weights, errors.Join(err, file.Close())
}

func openIndexed(name string) (source, error) {
	weights, err := loadIndex(name)
	if err != nil {
		return nil, err
	}
	dir, _ := filepath.Split(name)
	bases := weights.shards()
	src, errs := make(source, len(bases)), make([]error, len(bases))
	var group errgroup.Group
	group.SetLimit(16)
	for i, base := range bases {
		group.Go(func() error {
			src[i], errs[i] = openShard(join(dir, base))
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
		err = weights.verify(src)
	}
	if err != nil {
		src.close()
		return nil, err
	}
	return src, nil
}

func openShard(name string) (*shard, error) {
	file, size, err := hostio.OpenRegular(name)
	if err != nil {
		if target, linkErr := os.Readlink(name); linkErr == nil && errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("it is a symbolic link to %q: %w", target, err)
		}
		return nil, err
	}
	h, err := readHeader(file, size)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	for i := range h.entries {
		h.entries[i].File = name
	}
	return &shard{h, file}, nil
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
			_ = sh.file.Close() // it was only read
		}
	}
}
