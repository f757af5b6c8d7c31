package cufile

import (
	raw "github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/core/gpu"
)

// A Version is a release of libcufile or nvidia-fs.
type Version struct{ Major, Minor int }

func (v Version) String() string { return raw.Version(v).String() }

// SetLibraryPath chooses the libcufile of the process, ahead of PENSTOCK_CUFILE_LIBRARY. It fails once
// another has been loaded.
func SetLibraryPath(path string) error { return failed("set the library's path", raw.SetPath(path)) }

// LibraryPath loads libcufile, and returns its file.
func LibraryPath() (string, error) {
	return ask("find the library", func(lib raw.Library) (string, error) { return lib.Path(), nil })
}

// LibraryVersion loads libcufile, and returns its release.
func LibraryVersion() (Version, error) {
	v, err := ask("get the version", raw.Library.Version)
	return Version(v), err
}

// UseCount returns cuFile's own count of its users. All drivers and gds handles together are one.
func UseCount() (int64, error) { return ask("get the use count", raw.Library.UseCount) }

// ask makes a call that needs no open driver.
func ask[T any](op string, call func(raw.Library) (T, error)) (value T, err error) {
	lib, err := gpu.LoadCuFile()
	if err == nil {
		value, err = call(lib)
	}
	return value, failed(op, err)
}

func tell(op string, call func(raw.Library) error) error {
	_, err := ask(op, func(lib raw.Library) (struct{}, error) { return struct{}{}, call(lib) })
	return err
}
