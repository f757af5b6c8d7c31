//go:build !linux || !cgo || nocuda || nonvml

package nvml

import (
	"errors"
	"fmt"
)

// Built reports whether this binary can use NVML.
const Built = false

// Read fails in this build.
func Read(string) (Inventory, error) {
	return Inventory{}, fmt.Errorf("NVML was left out of this build: %w", errors.ErrUnsupported)
}
