// Package nvml asks NVIDIA's management library about the GPUs, if it is installed.
//
// Only the command may import it, and only its child process may call it. go-nvml leaves its symbols for the loader
// to bind at first use, so a binary linked with -z now would not start without the library. The tag nonvml leaves it
// out.
package nvml

import "github.com/penstock-go/penstock/internal/tool/machine"

// An Inventory is what NVML knows. Whatever it does not support stays zero.
type Inventory struct {
	Driver string // the driver's version
	CUDA   int    // the newest CUDA that it supports, as 1000*major + 10*minor
	GPUs   []machine.GPU
}
