package servers

import (
	"context"
	"errors"
	"io/fs"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds/safetensors"
)

// Load returns the tensors of a model, by name, in host memory.
func Load(ctx context.Context, fsys fs.FS, name string, opts *safetensors.LoadOptions) (tensors map[string][]byte, err error) {
	h, err := aio.New(aio.Config{})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, h.Close()) }()
	m, err := safetensors.LoadFS(ctx, h, fsys, name, opts)
	if err != nil {
		return nil, err
	}
	tensors = map[string][]byte{}
	for _, t := range m.Tensors {
		tensors[t.Name] = t.Host
	}
	return tensors, nil
}
