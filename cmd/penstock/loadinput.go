package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"strings"

	"github.com/penstock-go/penstock/gds/weights"
)

// examineFiles finds each file's size, and names every file that cannot be loaded, before any is read.
func (o *loadOptions) examineFiles(ctx context.Context, env *environment, names []string) (files []*loadedFile, total int64, err error) {
	var problems []error
	for _, name := range names {
		f := &loadedFile{Path: shown(name)}
		problems, files = append(problems, o.examine(ctx, env, f, name)), append(files, f)
		if len(files) > filesAtOnce && f.model != nil { // or a long list would use up the descriptors
			problems, f.model.source = append(problems, f.model.source.Close()), nil
		}
		total += min(f.Bytes, math.MaxInt64-total) // sparse files can add up to any size
	}
	return files, total, errors.Join(problems...)
}

func (o *loadOptions) examine(ctx context.Context, env *environment, f *loadedFile, name string) error {
	in, err := o.input.open(ctx, env, name)
	if err != nil {
		return err
	}
	f.input, f.skipsChecks = in, weights.Verify(o.verify) == weights.VerifyNone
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
	switch format, _ := weights.Detect(ctx, in.name, in.options()); { // loading it meets the error
	case o.shard != nil && (format != "" || strings.HasSuffix(strings.ToLower(in.name), ".json")):
		return o.examineModel(ctx, env, f, in)
	case o.shard != nil:
		return usageErrorf("--shard-dim divides tensors, and %s is not a safetensors, GGUF or PyTorch file, an index or a model folder", f.Path)
	case format != "":
		env.remark("note", fmt.Sprintf("%s looks like a %s model, and is loaded as plain bytes, unchecked. Add --model to load its tensors", f.Path, format))
	}
	return nil
}

func (o *loadOptions) examineModel(ctx context.Context, env *environment, f *loadedFile, in input) error {
	src, contents, err := env.openModel(ctx, in)
	if err != nil {
		return err
	}
	f.model = &loadedModel{source: src, checksums: contents.Checksums, shard: o.shard, verify: weights.Verify(o.verify)}
	f.Bytes, err = f.model.measure(contents.Tensors)
	return err
}

func inputSize(in input) (int64, error) {
	if in.fsys == nil {
		return loadableSize(in.name)
	}
	info, err := fs.Stat(in.fsys, in.name)
	switch {
	case err != nil:
		return 0, in.explain(err)
	case info.IsDir():
		return 0, fmt.Errorf("%s is not a file. Name the files in it", in.address)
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
