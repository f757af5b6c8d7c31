package report

import (
	"cmp"
	"fmt"

	"github.com/hashicorp/go-version"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/internal/tool/machine"
)

const (
	udevInContainer = "In a container, mount /run/udev read-only; otherwise start systemd-udevd."
	stillStaged     = "Until then files reach the GPU staged."
)

func (r *Report) judgeGPUDirect(module machine.Module) {
	g := r.GPUDirect
	if r.System.WSL {
		r.about(inGPUDirect, "wsl")(No, "WSL has no GPUDirect Storage", "Use Linux itself for DMA. "+stillStaged)
	}
	r.judgeNvidiaFS(module)
	r.judgeP2PDMA()
	switch say := r.about(inGPUDirect, "iommu"); {
	case g.IOMMU == machine.IOMMUUnknown:
		say(Unknown, "sysfs does not show it", "")
	case g.IOMMU == machine.IOMMUOn:
		say(Unknown, "on, in a mode that the kernel does not show", "")
	case r.System.Grace && g.IOMMU == machine.IOMMUTranslating:
		say(OK, "translating, as Grace needs", "")
	case r.System.Grace:
		say(Warn, string(g.IOMMU)+", and on Grace GPUDirect Storage needs it to translate", "Enable the SMMU, and boot with iommu.passthrough=0.")
	case g.IOMMU == machine.IOMMUTranslating:
		say(Warn, "translating, which can slow or block DMA between devices", "If DMA fails or is slow, boot with iommu=pt, or with the IOMMU off.")
	case isTrue(r.System.VM):
		say(Unknown, string(g.IOMMU)+" in this virtual machine; the host's cannot be seen", "")
	default:
		say(OK, string(g.IOMMU), "")
	}
	if say := r.about(inGPUDirect, "udev"); g.Udev {
		say(OK, "has records of block devices", "")
	} else {
		say(No, "no records in /run/udev, so cuFile refuses files on local disks", udevInContainer)
	}
	r.judgeSettings()
}

// From this release on, nvidia-fs works only with the GPU driver's open kernel module.
var needsOpenModule = version.Must(version.NewVersion("2.17.5"))

func (r *Report) judgeNvidiaFS(module machine.Module) {
	g := r.GPUDirect
	loaded := "loaded, version " + orUnknown(g.NvidiaFSVersion)
	v, err := version.NewVersion(g.NvidiaFSVersion)
	switch say := r.about(inGPUDirect, "nvidia-fs"); {
	case g.NvidiaFS == nil:
		say(Unknown, "the kernel's modules are hidden", "")
	case !*g.NvidiaFS && (isTrue(g.Settings.P2PDMA) || r.System.WSL):
		say(Info, "not loaded", "")
	case !*g.NvidiaFS && r.System.Container != "": // the host's distribution may be another
		say(No, "not loaded", "On the host, install nvidia-gds and run `modprobe nvidia_fs`. "+stillStaged)
	case !*g.NvidiaFS:
		say(No, "not loaded", "Install it"+r.withPackage(machine.NvidiaFS)+" and run `modprobe nvidia_fs`. "+stillStaged)
	case !g.NvidiaFSDevice:
		say(No, loaded+", but there is no /dev/nvidia-fs0", "Pass /dev/nvidia-fs* into the container (NVIDIA_GDS=enabled), or reload the module.")
	case err == nil && v.GreaterThanOrEqual(needsOpenModule) && isFalse(module.Open):
		say(No, loaded+", which needs the GPU driver's open kernel module", r.updateDriver()+", choosing the open module.")
	default:
		say(OK, loaded, "")
	}
}

// judgeDMA says yes only for a real read that went by DMA. The needs above are necessary, and prove nothing.
func (r *Report) judgeDMA(where string, t *Transfer) {
	say := r.about(inGPUDirect, directName)
	no := func(detail, remedy string) {
		r.GDSDirect = new(false)
		say(No, detail, remedy)
	}
	t = cmp.Or(t, &Transfer{})
	read, elsewhere := fmt.Sprintf("a read in %s went %s", where, t.Route), ""
	if r.Dir == nil {
		elsewhere = "Name the folder of your data with --dir."
	}
	g := r.GPUDirect
	switch {
	case t.Route == directName:
		r.GDSDirect = new(true)
		say(OK, "a read in "+where+" went by DMA", "")
	case r.System.WSL:
		no("WSL has no GPUDirect Storage", "See wsl above.")
	case isFalse(g.Settings.Accepted):
		no("libcufile refuses its settings", "See cufile.json above.")
	case isFalse(g.NvidiaFS) && (isFalse(g.Settings.P2PDMA) || isFalse(g.KernelP2PDMA)):
		no("there is neither nvidia-fs nor P2PDMA", "Load nvidia-fs or, with NVMe and CUDA 12.8 or later, set use_pci_p2pdma under properties and block.nvme in cufile.json.")
	case isFalse(r.op(builder.CUDA.Name).Usable) || isFalse(r.op(builder.GDS.Name).Built):
		no("it needs the ops cuda and gds", "Follow their remedies.")
	case t.Route == "" && r.Dir == nil && isFalse(r.op(builder.GDS.Name).Usable):
		no("cuFile did not read a file in "+where, "Follow the remedy for gds. "+elsewhere)
	case t.Route == "" || t.Route == "host":
		say(Unknown, "no read reached a GPU", "")
	case t.Route == "cufile-unverified" || t.Unproven:
		say(Unknown, read+", and cuFile does not say whether it can use DMA", sentences("Set allow_compat_mode to false in cufile.json.", elsewhere))
	default:
		no(read, sentences(cmp.Or(t.Remedy, "Meet the needs above, and see `gdscheck -p` for the kinds of storage that have DMA."), elsewhere))
	}
}
