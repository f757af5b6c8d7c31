package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"

	"github.com/penstock-go/penstock/internal/tool/model"
	"github.com/penstock-go/penstock/internal/weights"
)

// examineFiles finds each file's size, and names every file that cannot be loaded, before any is read.
func (o *loadOptions) examineFiles(ctx context.Context, env *environment, names []string) (files []*loadedFile, total int64, err error) {
	var problems []error
	for _, name := range names {
		f := &loadedFile{Path: shown(name)}
		problems, files = append(problems, o.examine(ctx, env, f, name)), append(files, f)
		total += min(f.Bytes, math.MaxInt64-total) // sparse files can add up to any size
	}
	return files, total, errors.Join(problems...)
}

func (o *loadOptions) examine(ctx context.Context, env *environment, f *loadedFile, name string) error {
	in, err := o.input.open(ctx, env, name)
	if err != nil {
		return err
	}
	f.input = in
	if !o.raw && (o.asModel || o.input.variant != "" || namesModel(in)) {
		return o.examineModel(ctx, env, f, in)
	}
	if f.Bytes, err = inputSize(in); err != nil {
		return err
	}
	if weights.Verify(o.verify) == weights.VerifyAll && (o.raw || o.shard == nil) {
		return usageErrorf("--verify all is for tensors, and %s would be loaded as plain bytes. Use --model", f.Path)
	}
	if o.raw {
		return nil
	}
	switch format := in.Resembles(ctx); {
	case o.shard != nil && (format != "" || weights.IsIndex(in.Name)):
		return o.examineModel(ctx, env, f, in)
	case o.shard != nil:
		return usageErrorf("--shard-dim divides tensors, and %s is not a safetensors or GGUF file, an index or a model folder", f.Path)
	case format != "":
		env.remark("note", fmt.Sprintf("%s looks like a %s model, and is loaded as plain bytes, unchecked. Add --model to load its tensors", f.Path, format))
	}
	return nil
}

func (o *loadOptions) examineModel(ctx context.Context, env *environment, f *loadedFile, in model.Input) error {
	contents, err := env.inspectModel(ctx, in)
	if err != nil {
		return err
	}
	f.model = &loadedModel{source: contents.Model, shard: o.shard, verify: weights.Verify(o.verify)}
	f.Bytes, err = f.model.measure(contents.Entries)
	return err
}

func inputSize(in model.Input) (int64, error) {
	if in.FS == nil {
		return loadableSize(in.Name)
	}
	info, err := fs.Stat(in.FS, in.Name)
	switch {
	case err != nil:
		return 0, in.Explain(err)
	case info.IsDir():
		return 0, fmt.Errorf("%s is not a file. Name the files in it", in.Address)
	}
	return info.Size(), nil
}

func loadableSize(name string) (size int64, err error) {
	// This comes before opening, which would wait for ever on a pipe.
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return 0, err
	case info.IsDir():
		return 0, fmt.Errorf("%s is a folder. Name the files in it", name)
	case !info.Mode().IsRegular():
		return 0, fmt.Errorf("%s is not a regular file. Save a pipe or a device to a file first", name)
	}
	f, err := os.Open(name)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	if info.Size() > 0 {
		return info.Size(), nil
	}
	// Files under /proc claim to be empty, and are not.
	switch _, err := f.Read(make([]byte, 1)); {
	case errors.Is(err, io.EOF):
		return 0, nil
	case err != nil:
		return 0, err
	}
	return 0, fmt.Errorf("%s has contents but no size. Copy it to an ordinary file first", name)
}
