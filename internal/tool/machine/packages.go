package machine

import "strings"

// A Software is something that a remedy can ask for.
type Software int

// What we know the packages of.
const (
	Compiler Software = iota
	KernelHeaders
	Liburing
	Driver
	CuFile
	NvidiaFS
	softwareKinds
)

// A family is the distributions that share package names.
type family int

const (
	otherFamily family = iota
	debian
	redHat
	suse
	arch
	alpine
)

var families = map[string]family{
	"debian": debian, "ubuntu": debian, "fedora": redHat, "rhel": redHat, "centos": redHat,
	"suse": suse, "opensuse": suse, "sles": suse, "arch": arch, "alpine": alpine,
}

// An empty name means that we know of no package.
var catalogues = map[family]struct {
	install          string
	names            [softwareKinds]string
	nvidiaRepository bool // NVIDIA's software comes from NVIDIA, with the CUDA release in cuFile's name
}{
	debian: {"apt install", [...]string{"build-essential", "linux-libc-dev", "liburing-dev", "nvidia-open", "libcufile", "nvidia-gds"}, true},
	redHat: {"dnf install", [...]string{"gcc glibc-devel", "kernel-headers", "liburing-devel", "nvidia-open", "libcufile", "nvidia-gds"}, true},
	suse:   {"zypper install", [...]string{"gcc glibc-devel", "linux-glibc-devel", "liburing-devel", "nvidia-open", "libcufile", ""}, true},
	arch:   {"pacman -S", [...]string{"base-devel", "linux-api-headers", "liburing", "nvidia-open", "cuda", ""}, false},
	alpine: {"apk add", [...]string{"build-base", "linux-headers", "liburing-dev", "", "", ""}, false},
}

func familyOf(ids []string) family {
	for _, id := range ids {
		if f, known := families[id]; known {
			return f
		}
	}
	return otherFamily
}

// Install says how to get software on this distribution, as in "`apt install liburing-dev`", or returns nothing.
// Cuda is the release that cuFile should belong to, if one is known.
func (s System) Install(what Software, cuda string) string {
	c := catalogues[s.family]
	name, from := c.names[what], ""
	if name == "" {
		return ""
	}
	if c.nvidiaRepository && what >= Driver {
		from = " (from NVIDIA's CUDA repository)"
		if release := strings.Split(cuda, "."); what == CuFile && len(release) > 1 {
			name += "-" + release[0] + "-" + release[1]
		} else if what == CuFile {
			name = "cuda-toolkit"
		}
	}
	return "`" + c.install + " " + name + "`" + from
}
