package safetensors

import (
	stformat "github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tensor"
)

const (
	fileSuffix  = stformat.FileSuffix
	indexSuffix = stformat.IndexSuffix
)

type (
	image = stformat.File
	slot  = stformat.Slot
)

// join returns the name of a local file in dir.
func join(dir, name string) string { return storage.FS{}.Join(dir, name) }

func clip(s string) string { return tensor.Clip(s) }
