package machine

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// A System is the operating system, and what it runs inside.
type System struct {
	Distribution string `json:"distribution"`
	Kernel       string `json:"kernel"`
	Container    string `json:"container"` // its kind; empty if there is no sign of one
	WSL          bool   `json:"wsl"`
	VM           *bool  `json:"vm"`
	Grace        bool   `json:"grace"` // the processor is NVIDIA's, as in GH200 and GB200
}

// System identifies the operating system.
func (h Host) System() System {
	release := cmp.Or(h.text("/etc/os-release"), h.text("/usr/lib/os-release"))
	value := func(key string) string { return strings.Trim(field(release, key+"="), `"'`) }
	s := System{
		Distribution: cmp.Or(value("PRETTY_NAME"), value("NAME"), value("ID")),
		Kernel:       h.text("/proc/sys/kernel/osrelease"),
		Container:    h.container(),
	}
	s.WSL = strings.Contains(strings.ToLower(s.Kernel), "microsoft") || h.Exists("/dev/dxg")
	if flags := h.x86Flags(); flags != "" {
		s.VM = new(slices.Contains(strings.Fields(flags), "hypervisor"))
	}
	s.Grace = h.isGrace()
	return s
}

// x86Flags is empty on any other processor.
func (h Host) x86Flags() string { return field(h.text("/proc/cpuinfo"), "flags") }

// graceSoC is NVIDIA's number as a maker of chips, and Grace's.
const graceSoC = "jep106:036b:0241"

var graceGPU = regexp.MustCompile(`\bG[HB][23]00\b`)

// isGrace goes by the GPU's name too, since a virtual machine may not show the chip.
func (h Host) isGrace() bool {
	chip := func(file string) bool { return h.text(file) == graceSoC }
	gpu := func(file string) bool { return graceGPU.MatchString(field(h.text(file), "Model:")) }
	return slices.ContainsFunc(h.list("/sys/devices", "soc*/soc_id"), chip) ||
		slices.ContainsFunc(h.list("/proc/driver/nvidia/gpus", "*/information"), gpu)
}

func (h Host) container() string {
	switch {
	case h.Variable("KUBERNETES_SERVICE_HOST") != "":
		return "kubernetes"
	case h.Exists("/.dockerenv"):
		return "docker"
	case h.Exists("/run/.containerenv"):
		return "podman"
	case h.Exists("/.singularity.d"):
		return "apptainer"
	}
	return cmp.Or(h.text("/run/systemd/container"), h.Variable("container"))
}

// A Module is NVIDIA's kernel driver.
type Module struct {
	Version string // empty if it is not loaded, or hidden
	Open    *bool  // whether it is the open-source flavour
}

var dotted = regexp.MustCompile(`\d+(\.\d+)+`)

// Module describes the GPU's kernel driver.
func (h Host) Module() Module {
	banner := field(h.text("/proc/driver/nvidia/version"), "NVRM version:")
	if banner == "" {
		return Module{Version: h.text("/sys/module/nvidia/version")}
	}
	return Module{Version: dotted.FindString(banner), Open: new(strings.Contains(banner, "Open Kernel"))}
}
