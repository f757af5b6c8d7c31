//go:build linux && cgo && !nogds && !nocuda

package cufile

/*
#cgo CFLAGS: -Wall -Wextra -Wno-unused-parameter
#include "calls.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/penstock-go/penstock/csrc/dl"
)

// library implements Library. It is never unloaded, as libcufile leaves threads and exit handlers behind.
type library struct {
	path    string
	symbols map[string]bool

	mu         sync.Mutex   // orders opening, closing and settings
	users      atomic.Int64 // changed under mu
	held       bool         // we have a cuFileDriverOpen that is not yet closed
	shared     bool         // something else in the process may rely on the driver
	prepared   bool
	pending    []func() error // sets again the parameters that were set since the last open
	properties *Properties    // if set, the open driver must not be asked for them
	orphans    []*asyncOp     // of failed calls, which may have queued part of their work
}

// essential is what makes a file a libcufile. The rest is optional.
var essential = []string{"cuFileDriverOpen", "cuFileHandleRegister", "cuFileHandleDeregister", "cuFileRead", "cuFileWrite"}

func bind(so *dl.Library, shared bool) (*library, error) {
	for _, name := range essential {
		if _, err := so.Symbol(name); err != nil {
			return nil, errors.Join(fmt.Errorf("%w: %s is not a libcufile: %w", ErrNotLoadable, so.Path(), err), so.Close())
		}
	}
	l := &library{path: so.Path(), symbols: map[string]bool{}, shared: shared}
	for i := C.int(0); C.pcf_symbol(i) != nil; i++ {
		name := C.GoString(C.pcf_symbol(i))
		if address, err := so.Symbol(name); err == nil {
			C.pcf_bind(i, address)
			l.symbols[name] = true
		}
	}
	return l, nil
}

func (l *library) Path() string           { return l.path }
func (l *library) Has(symbol string) bool { return l.symbols[symbol] }

func (l *library) Version() (Version, error) {
	var n C.int
	err := l.check("cuFileGetVersion", C.pcf_version(&n))
	if err == nil {
		return Version{Major: int(n) / 1000, Minor: int(n) % 1000 / 10}, nil
	}
	if file, linkErr := filepath.EvalSymlinks(l.path); linkErr == nil {
		var v Version
		if _, scanErr := fmt.Sscanf(filepath.Base(file), "libcufile.so.%d.%d", &v.Major, &v.Minor); scanErr == nil {
			return v, nil
		}
	}
	return Version{}, err
}

func (l *library) missing(function string) error {
	return fmt.Errorf("%s is not in %s; a newer libcufile has it: %w", function, l.path, errors.ErrUnsupported)
}

func (l *library) check(function string, status C.pcf_status) error {
	switch status.code {
	case C.PCF_OK:
		return nil
	case C.PCF_MISSING:
		return l.missing(function)
	}
	err := &Error{Func: function, Code: Code(max(status.code, -status.code))}
	// With any other code, the library need not have written the field.
	if err.Code == CodeCUDADriverError {
		err.CUDA = int32(status.cuda)
	}
	return err
}

// outBytes is the room given to a struct that the library fills in. It is several times the largest
// that we know, because the library is not told the size and another release may write more.
const outBytes = 64 << 10

func newOut() *[outBytes / 8]uint64 { return new([outBytes / 8]uint64) }
