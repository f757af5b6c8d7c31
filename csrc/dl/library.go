package dl

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"unsafe"
)

// ErrTruncated marks a library whose file ends before its code and data do.
var ErrTruncated = errors.New("truncated")

// ErrStatic is why a statically linked program opens no library. It matches [errors.ErrUnsupported].
var ErrStatic = fmt.Errorf("a statically linked program cannot load libraries: %w", errors.ErrUnsupported)

// A Library is one reference to a loaded shared library. It is safe for concurrent use.
type Library struct {
	path string

	mu     sync.RWMutex
	handle unsafe.Pointer // nil once closed
}

// Open loads a library, binds all its symbols now, and keeps them out of the global scope.
// A path with no slash is searched for by the loader. A failure is given in the loader's words,
// or matches [ErrTruncated] or [ErrStatic].
func Open(path string) (*Library, error) {
	l, err := open(path, loadIfAbsent)
	if err != nil {
		return nil, fmt.Errorf("load %q: %w", path, err)
	}
	return l, nil
}

// Loaded gives a new reference to a library that the process already has, and loads nothing.
func Loaded(soname string) (*Library, bool) {
	l, err := open(soname, onlyIfLoaded)
	return l, err == nil
}

type openMode int

const (
	loadIfAbsent openMode = iota
	onlyIfLoaded
)

func open(path string, mode openMode) (*Library, error) {
	// The loader would take an empty name for the program itself.
	if err := checkName(path); err != nil {
		return nil, err
	}
	handle, loaded, err := dlopen(path, mode)
	if err != nil {
		return nil, err
	}
	return &Library{path: loaded, handle: handle}, nil
}

func checkName(name string) error {
	if name == "" || strings.ContainsRune(name, 0) {
		return errors.New("the name is empty or has a NUL byte")
	}
	return nil
}

// Path is the file that the loader chose. Symbolic links in it are not resolved.
func (l *Library) Path() string { return l.path }

// Symbol gives the address of name, which is valid until Close.
func (l *Library) Symbol(name string) (unsafe.Pointer, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.handle == nil {
		return nil, fmt.Errorf("find %q in %s: %w", name, l.path, fs.ErrClosed)
	}
	if err := checkName(name); err != nil {
		return nil, fmt.Errorf("find %q in %s: %w", name, l.path, err)
	}
	return dlsym(l.handle, name)
}

// Close drops the reference. A second Close matches [fs.ErrClosed].
func (l *Library) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.handle == nil {
		return fmt.Errorf("close %s: %w", l.path, fs.ErrClosed)
	}
	handle := l.handle
	l.handle = nil
	return dlclose(handle)
}

// Call runs the symbol name as the C function int64_t f(void *message, size_t length), on the calling
// thread. The function may rewrite the message, and must not keep its address.
func (l *Library) Call(name string, message []byte) (int64, error) {
	fn, err := l.Symbol(name)
	if err != nil {
		return 0, err
	}
	return call(fn, message), nil
}
