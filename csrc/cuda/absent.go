//go:build !linux || !cgo || nocuda

package cuda

import "fmt"

// Built reports whether this binary has the cuda op.
const Built = false

var errNotBuilt error = &UnavailableError{
	Reason: fmt.Errorf("%w: the cuda op was left out of this build", ErrBuild),
	Remedy: "Mage leaves it out on a machine without CUDA: build with DS_SKIP_CUDA_CHECK=1, or with `go tool mage dist`. " +
		"The op also needs Linux and CGO_ENABLED=1, and no tag nocuda or DS_BUILD_CUDA=0.",
}

// Load fails in this build.
func Load() (Driver, error) { return nil, errNotBuilt }

func driverResultName(Result) string { return "" }

// Relaxed only runs f in this build.
func Relaxed(f func()) { f() }

// A Gate cannot be made in this build.
type Gate struct{}

// NewGate fails in this build.
func NewGate(bool) (*Gate, error) { return nil, errNotBuilt }

// Reached fails in this build.
func (*Gate) Reached() error { return errNotBuilt }

// Open does nothing in this build.
func (*Gate) Open() {}

// Abandon does nothing in this build.
func (*Gate) Abandon() {}

// Free does nothing in this build.
func (*Gate) Free() {}
