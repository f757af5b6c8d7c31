//go:build !linux

package hostio

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/penstock-go/penstock/internal/core/engine"
)

const oDirect = 0

var errNoDirect = fmt.Errorf("it needs Linux: %w", errors.ErrUnsupported)

func describe(f *os.File) engine.Descriptor { return engine.Descriptor{File: f} }

func openBuffered(name string, flag int, perm fs.FileMode) (*os.File, error) {
	return os.OpenFile(name, flag, perm)
}

func reopen(*os.File, int) (*os.File, error) { return nil, errNoDirect }

func openDirect(*os.File, int) (*os.File, error) { return nil, errNoDirect }

func duplicate(*os.File) (ours *os.File, flag int, shared, err error) {
	return nil, 0, nil, errNoDirect
}

func askAlignment(int) (Alignment, error) { return Alignment{4096, 4096, 4096}, errNoDirect }

func storageOf(int) storage { return local }

func setReadAhead(int, bool) {}

func preallocate(int, int64, int64) {}

func deviceSize(d engine.Descriptor) (int64, error) { return d.File.Seek(0, io.SeekEnd) }

// All files can share one turnstile, as every write here is buffered.
func identify(fs.FileInfo) inode { return inode{} }

// Disk knows no device numbers here.
func (*File) Disk() (major, minor uint32) { return 0, 0 }
