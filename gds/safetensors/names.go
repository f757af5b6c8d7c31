package safetensors

import "github.com/penstock-go/penstock/internal/weights"

const (
	fileSuffix  = ".safetensors"
	indexSuffix = fileSuffix + ".index.json"
)

// join returns the name of a local file in dir.
func join(dir, name string) string { return weights.FS{}.Join(dir, name) }
