//go:build linux && cgo && !nocuda && !nonvml

package nvml

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/penstock-go/penstock/internal/tool/machine"
)

// Built reports whether this binary can use NVML.
const Built = true

const soname = "libnvidia-ml.so.1"

// Read looks for the library beside the CUDA driver at driverPath, then where the loader does, then where containers
// and WSL mount it. It returns the GPUs that answered even if one did not.
func Read(driverPath string) (Inventory, error) {
	for _, folder := range []string{filepath.Dir(driverPath), "", "/usr/local/nvidia/lib64", "/usr/lib/wsl/lib"} {
		lib := nvml.New(nvml.WithLibraryPath(filepath.Join(folder, soname)))
		switch code := lib.Init(); code {
		case nvml.SUCCESS:
			defer func() { _ = lib.Shutdown() }() // the answers stand
			return inventory(lib)
		case nvml.ERROR_LIBRARY_NOT_FOUND:
		default:
			return Inventory{}, fmt.Errorf("nvmlInit: %w", code)
		}
	}
	return Inventory{}, errors.New(soname + " was not found, or does not load")
}

// known drops an answer that came with a failure, such as "not supported".
func known[T any](value T, code nvml.Return) T {
	if code != nvml.SUCCESS {
		var zero T
		return zero
	}
	return value
}

func inventory(lib nvml.Interface) (Inventory, error) {
	inv := Inventory{Driver: known(lib.SystemGetDriverVersion()), CUDA: known(lib.SystemGetCudaDriverVersion())}
	count, code := lib.DeviceGetCount()
	if code != nvml.SUCCESS {
		return inv, fmt.Errorf("nvmlDeviceGetCount: %w", code)
	}
	var err error
	for i := range count {
		if device, code := lib.DeviceGetHandleByIndex(i); code == nvml.SUCCESS {
			inv.GPUs = append(inv.GPUs, describe(device))
		} else {
			err = fmt.Errorf("nvmlDeviceGetHandleByIndex(%d): %w", i, code)
		}
	}
	return inv, err
}

func describe(d nvml.Device) machine.GPU {
	g := machine.GPU{
		Name:        known(d.GetName()),
		UUID:        known(d.GetUUID()),
		MemoryBytes: int64(known(d.GetMemoryInfo()).Total),
		BAR1Bytes:   int64(known(d.GetBAR1MemoryInfo()).Bar1Total),
		Link:        machine.Link{Generation: known(d.GetCurrPcieLinkGeneration()), Width: known(d.GetCurrPcieLinkWidth())},
		MaxLink:     machine.Link{Generation: known(d.GetMaxPcieLinkGeneration()), Width: known(d.GetMaxPcieLinkWidth())},
		Sources:     []string{"nvml"},
	}
	if major, minor, code := d.GetCudaComputeCapability(); code == nvml.SUCCESS {
		g.Capability = fmt.Sprintf("%d.%d", major, minor)
	}
	if pci, code := d.GetPciInfo(); code == nvml.SUCCESS {
		var id []byte
		for _, c := range pci.BusId {
			id = append(id, byte(c))
		}
		g.PCI = machine.PCIAddress(string(id))
	}
	return g
}
