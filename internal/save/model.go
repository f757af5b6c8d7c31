package save

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tensor"
)

// ModelOptions are those fields of safetensors.SaveOptions.
type ModelOptions struct {
	Metadata      map[string]string
	MaxShardBytes int64
	SingleFile    bool
	Name, Variant string
}

// A Model is the plan of a save to one file, or to a model's folder.
type Model struct {
	// Place is the same for all the spellings of the destination.
	Place string

	dir      string      // an absolute path, or a URL
	base     string      // the file that the save replaces or supersedes
	names    *modelNames // nil for one file
	files    []safetensors.File
	metadata map[string]string
}

// IsFileName reports whether a save to an address makes one file, and not a folder.
func IsFileName(address string) bool {
	return strings.HasSuffix(strings.ToLower(address), safetensors.FileSuffix)
}

// PlanModel checks a save and lays out its files. It keeps nothing of its arguments.
func PlanModel(address string, tensors []tensor.Info, opts ModelOptions) (*Model, error) {
	m := &Model{metadata: map[string]string{}}
	if err := m.plan(address, tensors, opts); err != nil {
		return nil, fmt.Errorf("%w: %w", err, fs.ErrInvalid)
	}
	split := path.Split
	local := storage.SchemeOf(address) == ""
	if local {
		var err error
		if address, err = commit.Absolute(address); err != nil {
			return nil, err
		}
		split = filepath.Split
	}
	if m.dir, m.base = split(address); m.names != nil {
		m.dir, m.base = address, m.names.single
	}
	// A link in the file's own name is replaced, and so is not followed.
	if m.Place = path.Join(m.dir, m.base); local {
		m.Place = filepath.Join(commit.Resolve(m.dir), m.base)
	}
	return m, nil
}

func (m *Model) plan(address string, tensors []tensor.Info, opts ModelOptions) (err error) {
	if !opts.SingleFile && !IsFileName(address) {
		if m.names, err = newModelNames(cmp.Or(opts.Name, defaultStem), opts.Variant); err != nil {
			return err
		}
	}
	// transformers 4 and accelerate take a file without metadata, but refuse one whose metadata, such as checksums, names no format.
	if m.names != nil || len(opts.Metadata) == 0 {
		m.metadata["format"] = "pt"
	}
	maps.Copy(m.metadata, opts.Metadata)
	switch {
	case address == "" || strings.HasSuffix(strings.ToLower(address), safetensors.IndexSuffix):
		return fmt.Errorf("name a folder, or a file that ends in %s", safetensors.FileSuffix)
	case opts.SingleFile && slices.Contains([]string{"", ".", ".."}, address[strings.LastIndexAny(address, "/"+string(filepath.Separator))+1:]):
		return errors.New("SingleFile needs the name of a file, and this is a folder's")
	case opts.MaxShardBytes < 0:
		return fmt.Errorf("MaxShardBytes is %d", opts.MaxShardBytes)
	case opts.MaxShardBytes > 0 && m.names == nil:
		return errors.New("shards need a folder, and this is the name of one file")
	case opts.Name+opts.Variant != "" && m.names == nil:
		return errors.New("the options Name and Variant need a folder, and this is the name of one file")
	}
	if err := safetensors.CheckTensors(tensors, m.metadata); err != nil {
		return err
	}
	m.files = safetensors.LayOut(tensors, opts.MaxShardBytes)
	return nil
}

// Save writes the model from src, to the store that open returns for its folder.
func (m *Model) Save(ctx context.Context, src *Source, open storage.StoreOpener) error {
	if err := src.Prepare(ctx, m.files); err != nil {
		return err
	}
	// After the snapshot, since the headers of thousands of tensors would lengthen the caller's pause.
	for i := range m.files {
		if err := m.files[i].EncodeHeader(m.metadata); err != nil {
			return err
		}
	}
	store, err := open(ctx, m.dir)
	if err != nil {
		return err
	}
	defer store.CloseIdle()
	if isStep, _ := store.Has(ctx, safetensors.ManifestName); isStep { // any error comes again with the writing
		return fmt.Errorf("the folder holds a checkpoint of many ranks, whose shards PyTorch would mix with this model. Save to another folder, such as one within it: %w", fs.ErrExist)
	}
	if m.names != nil {
		return m.saveFolder(ctx, src, store)
	}
	m.files[0].Name = m.base
	return src.Write(ctx, store, ".", m.files, storage.WriteOptions{Tidy: true})
}
