package machine

import (
	"bytes"
	"cmp"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/core/sysinfo"
)

// GPUDirect is the state of what GPUDirect Storage needs from the system.
type GPUDirect struct {
	NvidiaFS        *bool  `json:"nvidia_fs"` // the module is loaded
	NvidiaFSVersion string `json:"nvidia_fs_version"`
	NvidiaFSDevice  bool   `json:"nvidia_fs_device"` // /dev/nvidia-fs0 is there
	// These three are looked up only if cuFile is told to use P2PDMA, and the last two only on x86.
	KernelP2PDMA  *bool            `json:"kernel_p2pdma"`
	NVMeMultipath *bool            `json:"nvme_multipath"`
	StaticBAR1    *bool            `json:"static_bar1"` // the GPU's driver is told to map all its memory
	IOMMU         IOMMU            `json:"iommu"`
	Udev          bool             `json:"udev"` // its database has block devices
	Settings      sysinfo.Settings `json:"cufile_json"`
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

// GPUDirect looks at each need that cuFile has with these settings.
func (h Host) GPUDirect(settings sysinfo.Settings) GPUDirect {
	g := GPUDirect{
		NvidiaFSVersion: cmp.Or(h.text("/sys/module/nvidia_fs/version"), h.text("/proc/driver/nvidia-fs/version")),
		NvidiaFSDevice:  h.Exists("/dev/nvidia-fs0"),
		IOMMU:           h.iommu(),
		Udev:            len(h.list("/run/udev/data", "b*")) > 0,
		Settings:        settings,
	}
	if g.NvidiaFSVersion != "" || h.Exists("/sys/module/nvidia_fs/initstate") {
		g.NvidiaFS = new(true)
	} else if len(h.list("/sys/module", "*")) > 0 { // a sandbox shows none, not even those built in
		g.NvidiaFS = new(false)
	}
	// On Grace the setting selects the link between the chips, which is not PCIe.
	if on := g.Settings.P2PDMA; on != nil && *on && !h.isGrace() {
		h.lookUpP2PDMA(&g)
	}
	return g
}

var staticBAR1 = regexp.MustCompile(`(?i)\bRMForceStaticBar1=(0x)?0*1\b`)

func (h Host) lookUpP2PDMA(g *GPUDirect) {
	if symbols, _ := os.ReadFile(h.Path("/proc/kallsyms")); len(symbols) > 0 {
		g.KernelP2PDMA = new(bytes.Contains(symbols, []byte("pci_p2pdma_add_resource")))
	}
	if h.x86Flags() == "" {
		return
	}
	if multipath := h.text("/sys/module/nvme_core/parameters/multipath"); multipath != "" {
		g.NVMeMultipath = new(multipath == "Y")
	}
	if parameters := h.text("/proc/driver/nvidia/params"); parameters != "" {
		g.StaticBAR1 = new(staticBAR1.MatchString(parameters))
	}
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
