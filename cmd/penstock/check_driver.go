package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/tool/machine"
	"github.com/penstock-go/penstock/internal/tool/nvml"
	"github.com/penstock-go/penstock/internal/tool/report"
	"github.com/penstock-go/penstock/probe"
)

// describeDriver asks the CUDA driver and NVML, and creates no context. Why CUDA fails is for its op to say.
func describeDriver(parent io.Writer) func(context.Context, *report.Answer) error {
	return func(_ context.Context, a *report.Answer) error {
		d, path := &report.Driver{}, ""
		a.Driver = d
		driver, err := cuda.Load()
		if errors.Is(err, cuda.ErrBuild) { // then it cannot load NVML either
			d.NVMLError = cuda.ErrBuild.Error()
			return nil
		}
		if err == nil {
			path, d.GPUs = driver.Path(), cudaGPUs(driver)
			a.Library = &probe.Find{Path: path}
			if version, err := driver.Version(); err == nil {
				d.CUDA = version.String()
			}
		}
		// This much outlives a crash in NVML.
		if err := a.Send(parent); err != nil {
			return err
		}
		inventory, err := nvml.Read(path)
		if err != nil {
			d.NVMLError = err.Error()
		}
		d.Version, d.GPUs = inventory.Driver, machine.Merge(inventory.GPUs, d.GPUs...)
		if inventory.CUDA != 0 {
			d.CUDA = cmp.Or(d.CUDA, cuda.Version(inventory.CUDA).String())
		}
		return nil
	}
}

// cudaGPUs leaves unknown whatever the driver refuses to say.
func cudaGPUs(driver cuda.Driver) []machine.GPU {
	count, _ := driver.DeviceCount()
	var gpus []machine.GPU
	for i := range count {
		d, g := cuda.Device(i), machine.GPU{Device: &i, Sources: []string{"cuda"}}
		g.Name, _ = driver.DeviceName(d)
		g.MemoryBytes, _ = driver.TotalMemory(d)
		address, _ := driver.PCIBusID(d)
		g.PCI = machine.PCIAddress(address)
		if id, err := driver.DeviceUUID(d); err == nil {
			g.UUID = id.String()
		}
		major, errMajor := driver.Attribute(d, cuda.ComputeCapabilityMajor)
		minor, errMinor := driver.Attribute(d, cuda.ComputeCapabilityMinor)
		if errMajor == nil && errMinor == nil {
			g.Capability = fmt.Sprintf("%d.%d", major, minor)
		}
		gpus = append(gpus, g)
	}
	return gpus
}
