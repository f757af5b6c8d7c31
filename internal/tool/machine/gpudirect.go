package machine

import (
	"bytes"
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/core/sysinfo"
)

// GPUDirect is the state of what GPUDirect Storage needs from the system.
type GPUDirect struct {
	NvidiaFS        *bool            `json:"nvidia_fs"` // the module is loaded
	NvidiaFSVersion string           `json:"nvidia_fs_version"`
	NvidiaFSDevice  bool             `json:"nvidia_fs_device"` // /dev/nvidia-fs0 is there
	KernelP2PDMA    *bool            `json:"kernel_p2pdma"`    // looked up only if cuFile is told to use it
	IOMMU           IOMMU            `json:"iommu"`
	Udev            bool             `json:"udev"` // its database has block devices
	Settings        sysinfo.Settings `json:"cufile_json"`
}

// An IOMMU says what happens to the addresses in a DMA. A virtual machine sees only its own.
type IOMMU string

// The states of the IOMMU.
const (
	IOMMUOff         IOMMU = "off"
	IOMMUPassthrough IOMMU = "passthrough"
	IOMMUTranslating IOMMU = "translating"
	IOMMUOn          IOMMU = "on" // in a mode that the kernel does not show
	IOMMUUnknown     IOMMU = "unknown"
)

// GPUDirect looks at each need.
func (h Host) GPUDirect() GPUDirect {
	g := GPUDirect{
		NvidiaFSVersion: cmp.Or(h.text("/sys/module/nvidia_fs/version"), h.text("/proc/driver/nvidia-fs/version")),
		NvidiaFSDevice:  h.Exists("/dev/nvidia-fs0"),
		IOMMU:           h.iommu(),
		Udev:            len(h.list("/run/udev/data", "b*")) > 0,
		Settings:        h.Settings(),
	}
	if g.NvidiaFSVersion != "" || h.Exists("/sys/module/nvidia_fs/initstate") {
		g.NvidiaFS = new(true)
	} else if len(h.list("/sys/module", "*")) > 0 { // a sandbox shows none, not even those built in
		g.NvidiaFS = new(false)
	}
	if on := g.Settings.P2PDMA; on != nil && *on {
		if symbols, _ := os.ReadFile(h.Path("/proc/kallsyms")); len(symbols) > 0 {
			g.KernelP2PDMA = new(bytes.Contains(symbols, []byte("pci_p2pdma_add_resource")))
		}
	}
	return g
}

func (h Host) iommu() IOMMU {
	if len(h.list("/sys/class/iommu", "*"))+len(h.list("/sys/kernel/iommu_groups", "*")) == 0 {
		// A kernel built without the feature has no such class, but then shows its PCI bus.
		if h.Exists("/sys/class/iommu") || len(h.list(pciDevices, "*")) > 0 {
			return IOMMUOff
		}
		return IOMMUUnknown
	}
	// Each group has its own mode, and the GPUs' are those that count.
	var files, modes []string
	for _, address := range h.nvidiaDevices() {
		files = append(files, h.list(pciDevices+"/"+address, "iommu_group/type")...)
	}
	if len(files) == 0 {
		files = h.list("/sys/kernel/iommu_groups", "*/type")
	}
	for _, file := range files {
		modes = append(modes, h.text(file))
	}
	switch {
	case slices.ContainsFunc(modes, func(mode string) bool { return strings.HasPrefix(mode, "DMA") }):
		return IOMMUTranslating
	case slices.Contains(modes, "identity"):
		return IOMMUPassthrough
	}
	return IOMMUOn
}
