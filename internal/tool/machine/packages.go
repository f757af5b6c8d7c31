package machine

import (
	"strings"

	"github.com/penstock-go/penstock/probe"
)

// A Software is a part of NVIDIA's that a remedy can ask for.
type Software string

// What we know the packages of.
const (
	Driver   Software = "driver"
	CuFile   Software = "cufile"
	NvidiaFS Software = "nvidia-fs"
)

// Install says how to get the software on a distribution, as in "`apt install nvidia-open`", or returns nothing.
// Cuda is the release that cuFile should belong to, if one is known.
func (s Software) Install(on probe.Distribution, cuda string) string {
	cufile := "cuda-toolkit"
	if release := strings.Split(cuda, "."); len(release) > 1 {
		cufile = "libcufile-" + release[0] + "-" + release[1]
	}
	command := map[Software]probe.Packages{
		Driver:   {probe.Debian: "nvidia-open", probe.RedHat: "nvidia-open", probe.SUSE: "nvidia-open", probe.Arch: "nvidia-open"},
		CuFile:   {probe.Debian: cufile, probe.RedHat: cufile, probe.SUSE: cufile, probe.Arch: "cuda"},
		NvidiaFS: {probe.Debian: "nvidia-gds", probe.RedHat: "nvidia-gds"},
	}[s].Command(on)
	switch {
	case command == "":
		return ""
	case on == probe.Arch: // it packages NVIDIA's software itself
		return "`" + command + "`"
	}
	return "`" + command + "` (from NVIDIA's CUDA repository)"
}
