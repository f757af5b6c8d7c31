package report

import (
	"cmp"
	"strings"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/internal/tool/machine"
)

// buildRemedy puts the builder's advice on NVIDIA's software in terms of this machine, of which the report knows more.
func (r *Report) buildRemedy(v *builder.Result) string {
	driver := r.driverRemedy()
	if !r.CUDAHome.Found() {
		driver += " To build without a driver, set CUDA_HOME to a toolkit."
	}
	return strings.NewReplacer(builder.CUDA.Remedy, driver, builder.GDS.Remedy, r.cuFileRemedy()).Replace(v.Remedy)
}

// answerRemedy does the same for a child that could not find a library.
func (r *Report) answerRemedy(a Answer) string {
	switch a.Lacks {
	case machine.Driver:
		return r.driverRemedy()
	case machine.CuFile:
		return cmp.Or(r.CUDAHome.Remedy(), r.cuFileRemedy())
	}
	return a.Remedy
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

func (r *Report) cuFileRemedy() string {
	command := machine.CuFile.Install(r.distribution, cmp.Or(r.CUDAHome.Version, r.Versions.DriverCUDA))
	if command == "" {
		return builder.GDS.Remedy
	}
	return "Install libcufile with " + command + ", or set PENSTOCK_CUFILE_LIBRARY to its path. Without it, files still reach the GPU, staged."
}

func (r *Report) withPackage(what machine.Software) string {
	if command := what.Install(r.distribution, r.Versions.DriverCUDA); command != "" {
		return " with " + command
	}
	return ""
}
