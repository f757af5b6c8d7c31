//go:build !linux

package measure

import (
	"errors"
	"os"
)

func allocate(file *os.File, size int64) error { return file.Truncate(size) }

func openDirect(name string, _ int) (*os.File, error) {
	return nil, &os.PathError{Op: "open for direct I/O", Path: name, Err: errors.ErrUnsupported}
}

func dropPages(*os.File) error { return errors.ErrUnsupported }

func residentBytes(*os.File, int64) (int64, error) { return 0, errors.ErrUnsupported }

func preferHugePages([]byte) {}
