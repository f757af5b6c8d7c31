package report

import (
	"slices"
	"strings"
)

// cuFile 1.13 has one switch for P2PDMA. 1.17 also has one for each kind of storage, which is off by default.
var oneP2PDMASwitch, p2pdmaSwitchPerStorage = release{1, 13}, release{1, 17}

func (r *Report) judgeP2PDMA() {
	g, cufile := r.GPUDirect, parseRelease(r.Versions.CuFile)
	kinds := g.Settings.P2PDMAStorage
	on := "on in cuFile's settings"
	if len(kinds) > 0 {
		on += " for " + strings.Join(kinds, ", ")
	}
	const both = "Set use_pci_p2pdma in cufile.json under properties, and under block.nvme, block.nvmeof or block.raid."
	switch say := r.about(inGPUDirect, "p2pdma"); {
	case g.Settings.P2PDMA == nil:
		say(Unknown, "cuFile's settings cannot be read", "")
	case !*g.Settings.P2PDMA && len(kinds) > 0:
		say(Warn, "off in cuFile's settings, so its switch for "+strings.Join(kinds, ", ")+" does nothing", both)
	case !*g.Settings.P2PDMA:
		say(Info, "off in cuFile's settings; for NVMe it can stand in for nvidia-fs", "")
	case isFalse(g.KernelP2PDMA):
		say(No, on+", but the kernel lacks it", "Boot Linux 6.2 or later with CONFIG_PCI_P2PDMA, or use nvidia-fs.")
	case kinds != nil && len(kinds) == 0 && !cufile.before(p2pdmaSwitchPerStorage):
		say(No, on+", but for no kind of storage", both)
	case kinds != nil && len(kinds) == 0 && (cufile == release{} || oneP2PDMASwitch.before(cufile)):
		say(Warn, on+", but for no kind of storage, which newer releases need", both)
	case r.System.Grace:
		say(OK, on+", which on Grace selects DMA over NVLink-C2C", "")
	case g.KernelP2PDMA == nil:
		say(Unknown, on+"; the kernel does not show whether it has it", "")
	default:
		say(OK, on+", and the kernel has it", "")
	}
	if isTrue(g.NVMeMultipath) {
		r.about(inGPUDirect, "nvme-multipath")(Warn, "on, and P2PDMA does not work through it on x86",
			"Add `options nvme_core multipath=N` in /etc/modprobe.d, rebuild the initramfs and reboot.")
	}
	if isFalse(g.StaticBAR1) {
		r.about(inGPUDirect, "static-bar1")(Warn, "not forced in the GPU's driver, and P2PDMA needs it on x86",
			"Add `options nvidia NVreg_RegistryDwords=\"RMForceStaticBar1=1;RmForceDisableIomapWC=1;\"` in /etc/modprobe.d, "+
				"rebuild the initramfs and reboot.")
	}
}

// judgeRAIDByP2PDMA concerns an array that has no nvidia-fs to turn to.
func (r *Report) judgeRAIDByP2PDMA() {
	g, kernel := r.GPUDirect, parseRelease(r.System.Kernel)
	if r.Dir.RAIDLevel != "raid0" || !isTrue(g.Settings.P2PDMA) || isTrue(g.NvidiaFS) {
		return
	}
	switch say := r.about(inDir, "p2pdma"); {
	case !r.System.Grace && kernel != release{} && kernel.before(release{7, 1}):
		say(No, "P2PDMA reaches a RAID0 only on Grace, or from Linux 7.1", "Use nvidia-fs, a newer kernel, or a single NVMe drive.")
	case g.Settings.P2PDMAStorage != nil && !slices.Contains(g.Settings.P2PDMAStorage, "block.raid"):
		say(No, "off for RAID in cuFile's settings", "Set use_pci_p2pdma under block.raid in cufile.json.")
	}
}

func (v release) before(other release) bool {
	return v.major < other.major || v.major == other.major && v.minor < other.minor
}
