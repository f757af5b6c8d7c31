package model

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"

	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/base/modelfile"
	"github.com/penstock-go/penstock/internal/storage"
)

// Companions are a model's configuration and tokenizer, by the names of their files.
type Companions map[string][]byte

const configName = "config.json"

// ReadCompanions reads those that lie beside a file of a model. fsys is nil for a local one.
func ReadCompanions(ctx context.Context, fsys fs.FS, file string) (Companions, error) {
	in, err := storage.In(ctx, fsys)
	if err != nil {
		return nil, err
	}
	dir, _ := in.Split(file)
	names := modelfile.Companions
	listing, unlisted := in.ReadDir(cmp.Or(dir, "."))
	if unlisted == nil {
		names = nil
		for _, entry := range listing {
			if modelfile.IsCompanion(entry.Name()) && !entry.IsDir() {
				names = append(names, entry.Name())
			}
		}
	}
	all := Companions{}
	for _, name := range names {
		content, err := in.ReadFile(in.Join(dir, name), storage.MaxSmallBytes)
		if unlisted != nil && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)) {
			continue // a store that may not be listed denies what it lacks
		}
		if stated, _ := in.Digest(in.Join(dir, name)); err == nil {
			err = stated.Check(content)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", in.Join(dir, name), err)
		}
		all[name] = content
	}
	// Python files belong to the model only if a configuration names code of its own. Otherwise they are someone's scripts.
	hasCode := slices.ContainsFunc([]string{configName, "tokenizer_config.json", "preprocessor_config.json"}, func(name string) bool {
		return bytes.Contains(all[name], []byte(`"auto_map"`))
	})
	maps.DeleteFunc(all, func(name string, _ []byte) bool { return path.Ext(name) == ".py" && !hasCode })
	return all, nil
}

var (
	configuredDType = regexp.MustCompile(`("(?:torch_)?dtype"\s*:\s*")(?:float32|float16|bfloat16)"`)
	torchNames      = map[weights.DType]string{weights.F32: "float32", weights.F16: "float16", weights.BF16: "bfloat16"}
)

// SetDType changes the type in the configuration, as transformers would otherwise convert the weights back.
func (c Companions) SetDType(dtype weights.DType) {
	if config, found := c[configName]; found && dtype != "" {
		c[configName] = configuredDType.ReplaceAll(config, []byte("${1}"+torchNames[dtype]+`"`))
	}
}

// Write adds the files to a folder. It leaves any that is there, which the user may have edited, and returns those that differ.
func (c Companions) Write(ctx context.Context, dir string) (written, differing []string, err error) {
	store, err := storage.OpenStore(ctx, dir)
	if err != nil {
		return nil, nil, err
	}
	defer store.CloseIdle()
	for _, name := range slices.Sorted(maps.Keys(c)) {
		old, err := store.Get(ctx, name)
		if errors.Is(err, fs.ErrNotExist) {
			written, err = append(written, name), store.Put(ctx, name, c[name], storage.WriteOptions{})
		} else if !bytes.Equal(old, c[name]) {
			differing = append(differing, name)
		}
		if err != nil {
			return nil, nil, fmt.Errorf("write %s to %s: %w", name, storage.Shown(dir), err)
		}
	}
	return written, differing, nil
}
