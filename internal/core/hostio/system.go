package hostio

import (
	"os"

	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/core/engine"
)

// A System is the calls that one handle makes of the kernel. A test gives its handle others, to stand for
// another disk or one that fails.
type System struct {
	OpenEngine   func(kind engine.Kind, depth int) (engine.Queue, error)
	OpenDirect   func(f *os.File, flag int) (*os.File, error)
	AskAlignment func(fd int) (Alignment, error)
	Flush        func(*os.File) error
	Folders      commit.FS
}

// Kernel returns the real one.
func Kernel() *System {
	return &System{OpenEngine: engine.Open, OpenDirect: openDirect, AskAlignment: askAlignment, Flush: (*os.File).Sync}
}
