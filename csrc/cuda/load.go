//go:build linux && cgo && !nocuda

package cuda

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/penstock-go/penstock/csrc/dl"
)

// Built reports whether this binary has the cuda op.
const Built = true

const soname = "libcuda.so.1"

var (
	loadOnce = sync.OnceValues(func() (Driver, error) {
		// Containers and WSL mount the driver in these folders, and do not always tell the loader.
		return load("/usr/local/nvidia/lib64", "/usr/local/nvidia/lib", "/usr/lib/wsl/lib")
	})
	loaded atomic.Bool // the table of functions is complete, and stays valid

	errStub   = errors.New("is the toolkit's link stub, not a driver")
	errTooOld = errors.New("is too old")
)

// Load opens and initialises the driver, once for the process. It takes the file that [LibraryEnv]
// names and no other, or else asks the loader and then looks in the usual folders.
// Every failure is an [UnavailableError].
func Load() (Driver, error) { return loadOnce() }

func load(folders ...string) (Driver, error) {
	if path := os.Getenv(LibraryEnv); path != "" {
		return loadFirst([]string{path}, errors.New(LibraryEnv+" names no usable NVIDIA driver"),
			"Set it to the driver's "+soname+", or unset it.")
	}
	candidates := []string{soname}
	for _, folder := range folders {
		path := filepath.Join(folder, soname)
		if _, err := os.Lstat(path); err == nil {
			candidates = append(candidates, path)
		}
	}
	return loadFirst(candidates, ErrNoDriver,
		"Install the driver, start the container with its GPUs (docker run --gpus all), or set "+
			LibraryEnv+" to the driver's "+soname+".")
}

func loadFirst(candidates []string, failure error, remedy string) (Driver, error) {
	var rejected []string
	var bad *UnavailableError
	for _, path := range candidates {
		d, err := open(path)
		if err == nil {
			return d, nil
		}
		if errors.Is(err, dl.ErrStatic) {
			return nil, &UnavailableError{
				Reason: fmt.Errorf("%w: it is statically linked, and so cannot load the NVIDIA driver", ErrBuild),
				Remedy: "Link it without -static; it then needs only libc to start.",
			}
		}
		// The driver itself has answered. A second copy in the same process would not do better.
		if refusal, ok := errors.AsType[*Error](err); ok {
			return nil, &UnavailableError{Reason: err, Remedy: remedyFor(refusal.Code)}
		}
		if repair := repairFor(err); repair != "" && bad == nil {
			bad = &UnavailableError{Reason: fmt.Errorf("%w: %w", ErrBadDriver, err), Remedy: repair}
		}
		rejected = append(rejected, err.Error())
	}
	if bad != nil {
		return nil, bad
	}
	return nil, &UnavailableError{Reason: fmt.Errorf("%w: %s", failure, strings.Join(rejected, "; ")), Remedy: remedy}
}

func open(path string) (Driver, error) {
	lib, err := dl.Open(path)
	if err != nil {
		return nil, err
	}
	if err := bind(lib); err != nil {
		return nil, errors.Join(explainMissing(lib, err), lib.Close())
	}
	d := driver{path: lib.Path()}
	err = d.start()
	if errors.Is(err, ErrStubLibrary) {
		// While it is loaded, it would answer to the real driver's name, for libcufile too.
		return nil, errors.Join(fmt.Errorf("%s %w", d.path, errStub), lib.Close())
	}
	// A real driver may have started threads, so it is never unloaded.
	loaded.Store(true)
	if err != nil {
		return nil, fmt.Errorf("the NVIDIA driver %s has no usable GPU: %w", d.path, err)
	}
	return d, nil
}

// explainMissing tells an old driver from a library that is no driver, both of which lack a function.
func explainMissing(lib *dl.Library, missing error) error {
	if _, err := lib.Symbol("cuInit"); err != nil {
		return fmt.Errorf("%s is not a driver: %w", lib.Path(), missing)
	}
	var version [4]byte
	switch code, err := lib.Call("cuDriverGetVersion", version[:]); {
	case err == nil && Result(code) == ErrStubLibrary:
		return fmt.Errorf("%s %w", lib.Path(), errStub)
	case err == nil && Result(code) == Success:
		return fmt.Errorf("%s %w, being for CUDA %s: %w", lib.Path(), errTooOld, Version(binary.NativeEndian.Uint32(version[:])), missing)
	}
	return fmt.Errorf("%s %w: %w", lib.Path(), errTooOld, missing)
}

// repairFor returns what to do about a driver that is installed and will not load, and nothing for any other failure.
func repairFor(err error) string {
	switch {
	case errors.Is(err, errTooOld):
		return "Upgrade the driver to one for CUDA 11.4 or later (470 or newer)."
	case errors.Is(err, dl.ErrTruncated):
		return "Install the driver again, with room on the disk."
	}
	return ""
}

func remedyFor(code Result) string {
	switch code {
	case ErrNoDevice:
		return "Check that nvidia-smi lists a GPU, and that CUDA_VISIBLE_DEVICES does not hide it."
	case ErrDriverMismatch, ErrCompatNotSupported:
		return "Use the libcuda that matches the kernel module: reboot after a driver update, or take CUDA's compat folder off the library path."
	case ErrSystemNotReady:
		return "Start nvidia-fabricmanager, or wait until it is ready."
	default:
		return "Check that nvidia-smi works, and that this user can open /dev/nvidiactl and /dev/nvidia-uvm."
	}
}
