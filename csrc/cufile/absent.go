//go:build !linux || !cgo || nogds || nocuda

package cufile

import (
	"errors"
	"fmt"
)

// Built reports whether this binary can load libcufile.
const Built = false

var errNotBuilt = fmt.Errorf("the gds op is not in this binary: build for Linux with CGO_ENABLED=1 "+
	"and without the tags nogds and nocuda; with mage on a machine without CUDA, set DS_SKIP_CUDA_CHECK=1: %w", errors.ErrUnsupported)

// Load fails with errors.ErrUnsupported in this build.
func Load(func() []string) (Library, error) { return nil, errNotBuilt }

// SetPath fails with errors.ErrUnsupported in this build.
func SetPath(string) error { return errNotBuilt }
