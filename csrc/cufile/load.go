//go:build linux && cgo && !nogds && !nocuda

package cufile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"

	"github.com/penstock-go/penstock/csrc/dl"
)

// Built reports whether this binary can load libcufile.
const Built = true

const (
	soname  = "libcufile.so.0"
	pathEnv = "PENSTOCK_CUFILE_LIBRARY"
)

// builtPath is where the builder found the library. It is set with -ldflags -X.
var builtPath string

var process struct {
	sync.Mutex
	path    string
	library *library
}

// SetPath chooses the file that Load opens, ahead of PENSTOCK_CUFILE_LIBRARY. An empty path undoes
// that. Once a library is loaded, the choice cannot be changed.
func SetPath(path string) error {
	process.Lock()
	defer process.Unlock()
	if l := process.library; l != nil && path != process.path && path != l.path {
		return fmt.Errorf("cannot use %q: %s is already loaded; set the path before the first use of cuFile", path, l.path)
	}
	process.path = path
	return nil
}

// Load returns the process's libcufile, without opening its driver. Until one call succeeds, it takes
// the path from SetPath or PENSTOCK_CUFILE_LIBRARY, and fails if that is wrong. Without one it tries
// a copy that is already in the process, the path found at build time, the loader's own search, and
// last the files that search returns. search may be nil.
//
// If there is no library the error matches errors.ErrUnsupported; if there is a bad one, ErrNotLoadable.
func Load(search func() []string) (Library, error) {
	process.Lock()
	defer process.Unlock()
	if process.library == nil {
		l, err := find(builtPath, search)
		if err != nil {
			return nil, err
		}
		process.library = l
	}
	return process.library, nil
}

func find(built string, search func() []string) (*library, error) {
	if process.path != "" {
		return openChosen(process.path, "the path set by the program")
	}
	if path := os.Getenv(pathEnv); path != "" {
		return openChosen(path, pathEnv)
	}
	if so, ok := dl.Loaded(soname); ok {
		return bind(so, true)
	}
	var broken []error
	first := func(paths ...string) *library {
		for _, path := range paths {
			if path == "" {
				continue
			}
			l, err := open(path)
			if err == nil {
				return l
			}
			if errors.Is(err, ErrNotLoadable) {
				broken = append(broken, err)
			}
		}
		return nil
	}
	l := first(built, soname)
	if l == nil && search != nil {
		l = first(search()...)
	}
	switch {
	case l != nil:
		return l, nil
	case len(broken) > 0:
		return nil, errors.Join(broken...)
	}
	return nil, fmt.Errorf("%w. Install libcufile (it comes with the CUDA toolkit), or set %s to its path: %w",
		ErrNotFound, pathEnv, errors.ErrUnsupported)
}

func openChosen(path, source string) (*library, error) {
	l, err := open(path)
	if err != nil {
		return nil, fmt.Errorf("%s does not lead to a usable libcufile: %w. Correct or unset it", source, err)
	}
	return l, nil
}

func open(path string) (*library, error) {
	if so, ok := dl.Loaded(path); ok {
		return bind(so, true)
	}
	so, err := dl.Open(path)
	switch {
	case err == nil:
		return bind(so, false)
	case absent(path, err):
		return nil, fmt.Errorf("%w (%w)", fs.ErrNotExist, err)
	}
	return nil, fmt.Errorf("%w: %w", ErrNotLoadable, err)
}

// absent tells a missing library from one that is there and, say, misses a dependency.
func absent(path string, loadErr error) bool {
	if strings.Contains(path, "/") {
		_, err := os.Stat(path)
		return errors.Is(err, fs.ErrNotExist)
	}
	// The loader starts with the name of the file at fault: ours, bare, only if it found none.
	words := loadErr.Error()
	return strings.Contains(words, " "+path+": ") && !strings.Contains(words, "/"+path)
}
