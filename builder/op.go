package builder

import "github.com/penstock-go/penstock/probe"

// An Op is a part of a program that is compiled only where its needs are met.
type Op struct {
	Name   string
	Switch string // the variable that forces it in (1) or out (0)
	// Requires lists the ops without which it is left out. With [CUDA] among them, however indirectly, its needs, its
	// sources and its cgo code get the toolkit's headers and libraries.
	Requires []*Op
	Needs    []Need
	// Purpose is what a program cannot do without it, such as "use a GPU". A build that leaves it out says so.
	Purpose string

	// Packages are what to install, on each distribution, when a need is not met.
	Packages probe.Packages
	// Remedy is what to do then on a distribution for which Packages names nothing.
	Remedy string
	// VersionRemedy is what to do when a library is there in the wrong version. The default names the version to get.
	VersionRemedy string

	TagOn  string // the build tag that puts it in
	TagOff string // the build tag that leaves it out

	// Package is the import path of its cgo code, which [Plan.Confirm] compiles.
	Package string
	// Dlopen says that the op opens its library at run time, so the program starts without it and is not
	// linked to it. Such an op cannot be in a statically linked program.
	Dlopen bool
	// PathVariable is a string variable, as "import/path.name", that the linker sets to the library's path.
	PathVariable string
	// SkipSwitch is a variable that, set to 1, compiles the op whether or not its needs are met.
	SkipSwitch string
	// Sources are C, C++ or CUDA files that are compiled with it.
	Sources *Sources
}

const csrc = "github.com/penstock-go/penstock/csrc/"

var kernelHeaders = probe.Packages{
	probe.Debian: "linux-libc-dev", probe.RedHat: "kernel-headers", probe.SUSE: "linux-glibc-devel",
	probe.Arch: "linux-api-headers", probe.Alpine: "linux-headers",
}

// Penstock's own ops.
var (
	// AsyncIO is the kernel AIO engine of package aio.
	AsyncIO = Op{
		Name:     "async_io",
		Switch:   "DS_BUILD_AIO",
		Needs:    []Need{Program("kernel AIO", kernelAIOProgram)},
		Purpose:  "use kernel AIO",
		Packages: kernelHeaders,
		Remedy:   "Install the kernel's headers.",
		TagOff:   "noaio",
		Package:  csrc + "kaio",
	}
	// IOUring is the io_uring engine of package aio.
	IOUring = Op{
		Name:     "io_uring",
		Switch:   "DS_BUILD_IO_URING",
		Needs:    []Need{Header("linux/types.h"), uringHeader{}},
		Purpose:  "use io_uring",
		Packages: kernelHeaders,
		Remedy:   "Install the kernel's headers.",
		TagOff:   "nouring",
		Package:  csrc + "uring",
	}
	// CUDA gives package gds its device memory and its staged pipeline.
	CUDA = Op{
		Name:       "cuda",
		Switch:     "DS_BUILD_CUDA",
		Needs:      []Need{cudaPlatform{}, abi{"cuda"}},
		Purpose:    "use a GPU",
		Remedy:     "Install the NVIDIA driver, or set CUDA_HOME to a CUDA toolkit.",
		TagOff:     "nocuda",
		Package:    csrc + "cuda",
		Dlopen:     true,
		SkipSwitch: "DS_SKIP_CUDA_CHECK",
	}
	// GDS gives package gds cuFile, NVIDIA's library for GPUDirect Storage.
	GDS = Op{
		Name:     "gds",
		Switch:   "DS_BUILD_GDS",
		Requires: []*Op{&CUDA},
		Needs:    []Need{Function("cuFileDriverOpen", "cufile"), abi{"cufile"}},
		Purpose:  "use GPUDirect Storage",
		Remedy: "Install libcufile (part of CUDA 11.4 and later; libcufile on conda-forge; nvidia-cufile with pip), " +
			"or set PENSTOCK_CUFILE_LIBRARY to its path. Without it, files still reach the GPU, staged.",
		TagOff:       "nogds",
		Package:      csrc + "cufile",
		Dlopen:       true,
		PathVariable: csrc + "cufile.builtPath",
		SkipSwitch:   "DS_SKIP_CUDA_CHECK",
	}
)

// Ops returns Penstock's own ops.
func Ops() []*Op { return []*Op{&AsyncIO, &IOUring, &CUDA, &GDS} }

const kernelAIOProgram = `#define _GNU_SOURCE
#include <linux/aio_abi.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(void) {
	aio_context_t context = 0;
	struct iocb request = {.aio_lio_opcode = IOCB_CMD_PREAD}, *list = &request;
	struct io_event event;
	return syscall(SYS_io_setup, 1, &context) || syscall(SYS_io_submit, context, 1, &list) ||
		syscall(SYS_io_getevents, context, 1, 1, &event, 0);
}
`
