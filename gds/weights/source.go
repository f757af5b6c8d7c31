package weights

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/penstock-go/penstock/internal/base/redact"
	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/format/gguf"
	"github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/format/torch"
	"github.com/penstock-go/penstock/internal/storage"
)

// formats has them all, in order of preference.
var formats = []format.Format{safetensors.Format, gguf.Format, torch.Format}

func nameOf(f format.Format) Format { return Format(f.String()) }

// A Source is a model whose headers have been read and checked. It holds the model's files open, so its loads give that
// version even if a save replaces it meanwhile, or else fail. Any goroutine may load from it, any number of times.
type Source struct {
	address string // without secrets
	in      storage.FS
	remote  storage.Remote // nil unless the address is a URL
	found   format.Found
	model   *format.Model
	closed  atomic.Bool

	indexing sync.Once
	places   map[string]int // in model.Entries, made for the first load with Names
}

func init() {
	format.NewSource = func(address string, in storage.FS, f format.Format, m *format.Model) any {
		return &Source{address: address, in: in, found: format.Found{Name: address, Format: f}, model: m}
	}
}

// Open reads the headers of the model at an address. Of opts, which may be nil, it takes Variant, Format, FS, Names and Filter: a
// model with a missing shard opens if the last two want nothing from that. ctx is for the opening alone.
func Open(ctx context.Context, address string, opts *LoadOptions) (*Source, error) {
	return open(ctx, address, cmp.Or(opts, &LoadOptions{}), func(storage.FS, format.Found) {})
}

// Inspect returns the Contents of [Open], and closes the files. It reads no tensor data.
func Inspect(ctx context.Context, address string, opts *LoadOptions) (*Contents, error) {
	src, err := Open(ctx, address, opts)
	if err != nil {
		return nil, err
	}
	return src.Contents(), src.Close()
}

// Detect returns the format that a file's first bytes or else its name suggest, or "" for none. It checks no header. Of
// opts, which may be nil, it takes FS.
func Detect(ctx context.Context, address string, opts *LoadOptions) (found Format, err error) {
	s := &Source{address: address}
	defer func() { err = errors.Join(err, s.Close()) }()
	finder, name, err := s.resolve(ctx, &LoadOptions{FS: cmp.Or(opts, &LoadOptions{}).FS})
	var file *storage.Object
	if err == nil {
		file, err = s.in.Open(name)
	}
	if err != nil {
		return "", fmt.Errorf("weights: open %s: %w", s.address, err)
	}
	defer file.Close()
	if f := finder.FormatOf(file); f != nil {
		found = nameOf(f)
	}
	return found, nil
}

func open(ctx context.Context, address string, opts *LoadOptions, onFound func(storage.FS, format.Found)) (*Source, error) {
	s := &Source{address: address}
	finder, name, err := s.resolve(ctx, opts)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("weights: open %s: %w", s.address, err), s.Close())
	}
	s.model, s.found, err = finder.Open(name, func(found format.Found) { onFound(s.in, found) })
	if err == nil && s.model.Incomplete != nil {
		if err = s.model.Incomplete(s.in, opts.wanted()); err != nil {
			err = fmt.Errorf("%s: %w", s.found.Name, err)
		}
	}
	if err == nil {
		return s, nil
	}
	if s.remote != nil { // whose names say little alone
		err = fmt.Errorf("%s: %w", s.address, err)
	}
	return nil, errors.Join(fmt.Errorf("weights: %w", err), s.Close())
}

// resolve opens the file system that holds the address, and returns the model's name there.
func (s *Source) resolve(ctx context.Context, opts *LoadOptions) (finder format.Finder, name string, err error) {
	fsys, name := opts.FS, s.address
	isURL := fsys == nil && storage.SchemeOf(name) != ""
	if isURL {
		s.address = redact.Address(name)
	}
	finder = format.Finder{Known: formats, Variant: opts.Variant}
	for _, f := range formats {
		if opts.Format == "" || opts.Format == nameOf(f) {
			finder.Formats = append(finder.Formats, f)
		}
	}
	if finder.Formats == nil {
		return finder, "", fmt.Errorf("there is no format %q: %w", opts.Format, fs.ErrInvalid)
	}
	if isURL && ctx != nil {
		if s.remote, name, err = storage.Resolve(ctx, name); err != nil {
			return finder, "", err
		}
		fsys = s.remote
	}
	s.in, err = storage.In(ctx, fsys)
	finder.In, finder.Variant = s.in, cmp.Or(opts.Variant, s.in.Variant())
	return finder, name, err
}

// Close closes the files, once the source's loads have returned. What they loaded stays valid.
func (s *Source) Close() error {
	if s.closed.Swap(true) {
		return fmt.Errorf("weights: close %s: %w", s.address, fs.ErrClosed)
	}
	if s.model != nil {
		s.model.Close()
	}
	if s.remote != nil {
		return s.remote.Close()
	}
	return nil
}
