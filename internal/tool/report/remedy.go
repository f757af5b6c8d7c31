package report

import (
	"strings"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/internal/tool/machine"
)

// localRemedy puts the builder's remedy, which is for any Linux, in terms of this one.
func (r *Report) localRemedy(v *builder.Result) string {
	run := func(what machine.Software, rest string) string {
		if command := r.System.Install(what, r.CUDAHome.Version); command != "" {
			return "Run " + command + rest
		}
		return v.Remedy
	}
	switch {
	case strings.Contains(v.Remedy, "build-essential"):
		return run(machine.Compiler, ", or correct CC, CFLAGS and LDFLAGS.")
	case v.Remedy != v.Op.Remedy || v.Remedy == "":
		return v.Remedy
	}
	switch v.Op.Name {
	case builder.AsyncIO.Name, builder.IOUring.Name:
		return run(machine.KernelHeaders, ".")
	case builder.CUDA.Name:
		if strings.Contains(v.Reason, "ROCm") {
			return "Use package aio, which reads into host memory. Only NVIDIA's GPUs are supported."
		}
		return r.driverRemedy() + " To build without a driver, set CUDA_HOME to a toolkit, or DS_SKIP_CUDA_CHECK=1."
	case builder.GDS.Name:
		return run(machine.CuFile, ", or set PENSTOCK_CUFILE_LIBRARY to another libcufile. Without it, files still reach the GPU, staged.")
	}
	return v.Remedy
}

// localAnswer does the same for the advice of a child that found no driver.
func (r *Report) localAnswer(a Answer) Answer {
	if strings.Contains(a.Reason, "no usable NVIDIA driver was found") {
		a.Remedy = r.driverRemedy()
	}
	return a
}

func (r *Report) driverRemedy() string {
	switch {
	case r.System.Container != "":
		return "Start the container with an NVIDIA GPU (`--gpus all`, or the resource nvidia.com/gpu); the driver is the host's."
	case r.System.WSL:
		return "Install or update NVIDIA's driver in Windows, and none inside WSL."
	}
	return "Install NVIDIA's current driver" + r.withPackage(machine.Driver) + "."
}

func (r *Report) withPackage(what machine.Software) string {
	if command := r.System.Install(what, r.Versions.DriverCUDA); command != "" {
		return " with " + command
	}
	return ""
}
