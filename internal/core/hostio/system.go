package hostio

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/core/engine"
)

// A System is the calls that one handle makes of the kernel. A test gives its handle others, to stand for
// another disk or one that fails.
type System struct {
	OpenEngine   func(kind engine.Kind, depth int) (engine.Queue, error)
	OpenDirect   func(f *os.File, flag int) (*os.File, error)
	AskAlignment func(fd int) (Alignment, error)
	IsFastArray  func(major, minor uint32) bool
	Flush        func(*os.File) error
	Folders      commit.FS
}

// Kernel returns the real one.
func Kernel() *System {
	return &System{OpenEngine: engine.Open, OpenDirect: openDirect, AskAlignment: askAlignment, IsFastArray: isFastArray, Flush: (*os.File).Sync}
}

// isFastArray reports whether a device is an array of four or more NVMe drives, which reads about as fast as the CPUs
// can copy out of the page cache.
func isFastArray(major, minor uint32) bool {
	drives, _ := filepath.Glob(fmt.Sprintf("/sys/dev/block/%d:%d/slaves/nvme*", major, minor)) // the pattern is valid
	return len(drives) >= 4
}
