package sysinfo

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
)

// DMASupport returns nil if the kernel side could do GPUDirect DMA: nvidia-fs is loaded, or cuFile is told to use
// the kernel's P2PDMA. That is necessary for DMA, and no evidence that a given file gets it.
func (h Host) DMASupport() error {
	// A container may hide either of the two.
	if h.Exists("/proc/driver/nvidia-fs/version") || h.Exists("/sys/module/nvidia_fs/initstate") {
		return nil
	}
	if err := h.p2pdma(); err != nil {
		return fmt.Errorf("the nvidia-fs kernel module is not loaded and %w. Install nvidia-gds and run "+
			"`modprobe nvidia_fs`, or, with CUDA 12.8 or later and NVMe, set use_pci_p2pdma under properties and block.nvme in cufile.json", err)
	}
	return nil
}

// p2pdmaSwitch is enough to go on in a file that we cannot parse and cuFile may.
var p2pdmaSwitch = regexp.MustCompile(`"use_pci_p2pdma"\s*:\s*true`)

// p2pdma returns nil if cuFile's settings may switch P2PDMA on.
func (h Host) p2pdma() error {
	s := h.Settings()
	switch {
	case s.P2PDMA != nil && *s.P2PDMA:
		return nil
	case h.cufileSwitch(p2pdmaVariable) != nil:
		return fmt.Errorf("%s switches P2PDMA off", p2pdmaVariable)
	case s.Path == "":
		return fmt.Errorf("P2PDMA is off (there is no %s)", cmp.Or(h.Variable(configVariable), defaultConfig))
	case s.P2PDMA != nil:
		return fmt.Errorf("P2PDMA is off in %s", s.Path)
	}
	for _, name := range h.configFiles() {
		if text, _ := os.ReadFile(h.Path(name)); p2pdmaSwitch.Match(text) {
			return nil
		}
	}
	return fmt.Errorf("the P2PDMA setting in %s cannot be read (%s)", s.Path, s.Error)
}
