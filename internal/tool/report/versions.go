package report

import (
	"cmp"
	"fmt"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/internal/tool/machine"
)

// Versions are those of NVIDIA's software. An empty one is unknown, or not installed.
type Versions struct {
	Toolkit    string `json:"toolkit"`
	Driver     string `json:"driver"`
	DriverCUDA string `json:"driver_cuda"` // the newest CUDA that the driver supports
	CuFile     string `json:"cufile"`
}

type release struct{ major, minor int }

// parseRelease gives zero for what is no version.
func parseRelease(version string) (v release) {
	if _, err := fmt.Sscanf(version, "%d.%d", &v.major, &v.minor); err != nil {
		return release{}
	}
	return v
}

// cudaOfCuFile returns the major release of CUDA that a cuFile came with, or zero for one that is newer than we know.
func cudaOfCuFile(v release) int {
	switch {
	case v.major != 1 || v.minor > 17:
		return 0
	case v.minor < 5:
		return 11
	case v.minor < 15:
		return 12
	}
	return 13
}

func (r *Report) judgeVersions(module machine.Module) {
	v := r.Versions
	library, works := r.Libraries["cuda"], isTrue(r.op(builder.CUDA.Name).Usable)
	switch say := r.about(inVersions, "driver"); {
	// CUDA's forward-compatibility package is a library of another version that works, and WSL's is numbered 1.1.
	case !works && module.Version != "" && parseRelease(library.Version).major > 100 && library.Version != module.Version:
		say(Warn, fmt.Sprintf("the kernel module is %s, but libcuda is %s", module.Version, library.Version),
			"Reboot after a driver update, or take the other libcuda off the library path.")
	case v.Driver != "" || v.DriverCUDA != "":
		say(Info, fmt.Sprintf("%s, for CUDA up to %s", cmp.Or(v.Driver, "version unknown"), orUnknown(v.DriverCUDA)), "")
	default:
		say(Unknown, "no NVIDIA driver answered", "")
		return
	}
	driver, toolkit := parseRelease(v.DriverCUDA), parseRelease(v.Toolkit)
	if r.CUDAHome.Found() {
		both := fmt.Sprintf("toolkit %s on a driver for CUDA %s", orUnknown(v.Toolkit), orUnknown(v.DriverCUDA))
		remedy := r.updateDriver() + ", or set CUDA_HOME to a toolkit up to " + v.DriverCUDA + "."
		switch say := r.about(inVersions, "toolkit+driver"); {
		case driver.major == 0 || toolkit.major == 0:
			say(Unknown, both, "")
		case toolkit.major > driver.major:
			say(No, both+": what it compiles will not run", remedy)
		case toolkit.major == driver.major && toolkit.minor > driver.minor:
			say(Warn, both+": compiled kernels run, but its PTX does not", remedy)
		default:
			say(OK, both, "")
		}
	}
	if r.Libraries["cufile"].Found() {
		needs := cudaOfCuFile(parseRelease(v.CuFile))
		both := fmt.Sprintf("cuFile %s (of CUDA %s) on a driver for CUDA %s", orUnknown(v.CuFile), shown("%d", needs), orUnknown(v.DriverCUDA))
		switch say := r.about(inVersions, "cufile+driver"); {
		case isTrue(r.op(builder.GDS.Name).Usable):
			say(OK, both, "")
		case driver.major == 0 || needs == 0:
			say(Unknown, both, "")
		case needs > driver.major:
			say(No, both, r.updateDriver()+", or install an older cuFile"+r.withPackage(machine.CuFile)+".")
		default:
			say(OK, both, "")
		}
	}
}

func (r *Report) updateDriver() string {
	if r.System.Container != "" || r.System.WSL {
		return "Update the host's driver"
	}
	return "Update the driver" + r.withPackage(machine.Driver)
}
