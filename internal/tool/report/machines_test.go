//go:build linux

package report

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/internal/testkit/probetest"
	"github.com/penstock-go/penstock/internal/tool/machine"
	"github.com/penstock-go/penstock/probe"
)

func gather(t *testing.T, s Subject, o Options) *Report {
	t.Helper()
	r, err := Gather(t.Context(), s, o)
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range r.Findings {
		if f.Detail == "" || (f.Status == No || f.Status == Warn) && f.Remedy == "" {
			t.Errorf("no detail or no remedy: %+v", f)
		}
	}
	valid := regexp.MustCompile(`^feature\.node\.kubernetes\.io/\w[\w.-]{0,61}\w=[[:alnum:]]([\w.-]{0,61}[[:alnum:]])?\n$`)
	for line := range strings.Lines(r.Labels()) {
		if !valid.MatchString(line) {
			t.Errorf("not a label: %q", line)
		}
	}
	return r
}

// device is a PCI device at the end of a chain of bridges.
func device(chain, node string, files ...string) []string {
	dir := "sys/devices/" + chain
	entries := []string{dir + "/numa_node=" + node, "sys/bus/pci/devices/" + dir[strings.LastIndex(dir, "/")+1:] + "->../../../devices/" + chain}
	for _, file := range files {
		entries = append(entries, dir+"/"+file)
	}
	return entries
}

const nvmeChain = "pci0000:00/0000:00:01.0/0000:01:00.0/0000:02:01.0/0000:04:00.0"

var (
	hopper = []string{"vendor=0x10de", "class=0x030200", "iommu_group/type=identity",
		"current_link_speed=32.0 GT/s PCIe", "current_link_width=8", "max_link_speed=32.0 GT/s PCIe", "max_link_width=16",
		"resource=0x21000000000 0x21000ffffff 0x1\n0x0 0x0 0x0\n0x22000000000 0x23fffffffff 0x1"}
	// A RAID over a multipath NVMe namespace, under the same switch as the first GPU.
	dgx = slices.Concat(
		device("pci0000:00/0000:00:01.0/0000:01:00.0/0000:02:00.0/0000:03:00.0", "0", hopper...),
		device("pci0000:80/0000:80:01.0/0000:81:00.0", "1", hopper...),
		device(nvmeChain, "0", "nvme/nvme0/dev"),
		[]string{
			"etc/os-release=ID=ubuntu\nPRETTY_NAME=\"Ubuntu 24.04\"", "raid/model", "dev/nvidia-fs0", "run/udev/data/b9:0",
			"proc/self/mountinfo=1 0 8:1 / / rw - xfs /dev/sda1 rw\n2 1 9:0 / /raid rw - ext4 /dev/md0 rw\n3 1 0:9 / /ra rw - tmpfs none rw\n",
			"sys/dev/block/9:0->../../devices/virtual/block/md0",
			"sys/devices/virtual/block/md0/slaves/nvme0n1->../../../nvme-subsystem/nvme-subsys0/nvme0n1",
			"sys/devices/virtual/nvme-subsystem/nvme-subsys0/nvme0n1/dev",
			"sys/devices/virtual/nvme-subsystem/nvme-subsys0/nvme0->../../../" + nvmeChain + "/nvme/nvme0",
			"sys/module/nvidia_fs/version=2.25.7", "sys/class/iommu/dmar0", "sys/kernel/iommu_groups/7/type=DMA-FQ",
			"proc/driver/nvidia/version=NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  570.86.15  Release Build",
			"etc/cufile.json={ // site\n\"properties\": {\"allow_compat_mode\": false}}",
			"proc/self/limits=Max locked memory         unlimited            unlimited            bytes",
			"usr/local/cuda/include/cuda.h=#define CUDA_VERSION 12080",
		})
)

// answering is a child that gives one answer to every question.
func answering(t *testing.T, a Answer) string {
	t.Helper()
	a.Built, a.Done, a.Usable = true, true, a.Reason == ""
	text, err := json.Marshal(a)
	if err != nil {
		t.Fatal(err)
	}
	return probetest.Tree(t, "child=#!/bin/sh\necho '"+marker+string(text)+"'") + "/child"
}

func TestMachines(t *testing.T) {
	driver := func(cuda string) *Driver {
		return &Driver{CUDA: cuda, GPUs: []machine.GPU{
			{Name: "NVIDIA H100 (80GB)", Device: new(0), Capability: "9.0", PCI: "0000:03:00.0", Sources: []string{"nvml"}},
			{Name: "NVIDIA H100 (80GB)", Device: new(1), Capability: "9.0", PCI: "0000:81:00.0", Sources: []string{"nvml"}},
		}}
	}
	noGPU := Answer{Lacks: machine.Driver, Reason: "no usable NVIDIA driver was found", Remedy: "Install it."}
	for name, c := range map[string]struct {
		files  []string
		dir    string
		answer Answer
		direct bool
		want   []string
	}{
		"dgx": {dgx, "/raid", Answer{Driver: driver("12.8"), Transfer: &Transfer{Route: directName, Detail: directName}}, true, []string{
			`1 +NVIDIA H100 \(80GB\) +Hopper +9.0 +unknown +0000:81:00.0 +1 +Gen5 x8 of Gen5 x16 +131072 MiB`, "pcie +warn", "toolkit.driver +ok",
			"nvidia-fs +ok +loaded, version 2.25.7", "iommu +ok +passthrough", "allow_compat_mode is false", "memlock +ok +unlimited",
			"ext4, from /dev/md0", "md0, known to udev", `nvme0 \(0000:04:00.0\) to GPU 0: same-switch; GPU 1: other-numa-node`,
			"gds-direct=true", "gpu.name=NVIDIA-H100-80GB\n", "gpu.count=2", "driver.version=570.86.15"}},
		"dgx without evidence": {dgx, "", Answer{Driver: driver("12.4"), Transfer: &Transfer{Route: "cufile-unverified"}}, false, []string{
			"gds-direct +unknown", "gds-direct=unknown", "toolkit.driver +warn"}},
		"dgx with an old driver": {dgx, "", Answer{Driver: driver("11.8"), Transfer: &Transfer{Route: "cufile-compat"}}, false, []string{
			"gds-direct +no", "toolkit.driver +no", "apt install nvidia-open"}},
		"dgx with no driver": {dgx, "", noGPU, false, []string{"visibility +unknown", "- +unknown .* 0000:03:00.0", "gds-direct=false"}},
		"wsl": {[]string{"proc/sys/kernel/osrelease=5.15.167.4-microsoft-standard-WSL2", "sys/module/hv_vmbus/x"}, "", noGPU, false, []string{
			"wsl +no", "driver in Windows", "gds-direct +no +WSL"}},
		"rocm": {slices.Concat(device("pci0000:00/0000:00:02.0", "0", "vendor=0x1002", "class=0x038000"),
			[]string{"etc/os-release=ID=rocky\nID_LIKE=\"rhel fedora\"", "opt/rocm/.info/version=6.4.1", "sys/module/amdgpu/x", "sys/kernel/iommu_groups/1/type=DMA"}),
			"", noGPU, false, []string{"No NVIDIA GPU", "iommu +warn", "dnf install nvidia-gds", "cuda=false"}},
		"bare container": {[]string{".dockerenv", "etc/os-release=ID=alpine\nNAME=Alpine\x1b[2J", "etc/cufile.json={",
			"proc/sys/kernel/io_uring_disabled=2", "proc/sys/fs/aio-max-nr=65536", "proc/sys/fs/aio-nr=65000",
			"proc/self/limits=Max locked memory 65536 65536 bytes"}, "", noGPU, false, []string{
			`container \(docker\)`, "--gpus all", "udev +no", "cufile.json +unknown +/etc/cufile.json looks wrong", "p2pdma +unknown", "nvidia-fs +unknown",
			"memlock +warn +64 KiB", "only 536 free", "io_uring +no +switched off"}},
	} {
		t.Run(name, func(t *testing.T) {
			root := probetest.Tree(t, c.files...)
			r := gather(t, Subject{Host: probe.Host{Root: root, Env: []string{}}, Ops: builder.Ops(), Binary: answering(t, c.answer)}, Options{Dir: c.dir})
			text := r.Text(Style{}) + r.Labels()
			for _, want := range c.want {
				if !regexp.MustCompile(want).MatchString(text) {
					t.Errorf("want %q", want)
				}
			}
			if err := r.unmet([]string{directName}); (err == nil) != c.direct {
				t.Errorf("requiring gds-direct: %v", err)
			}
			if left, _ := os.ReadDir(root + "/raid"); len(left) > 1 {
				t.Errorf("left behind: %v", left)
			}
			if strings.Contains(text, "\x1b") || !strings.Contains(r.Text(Style{Colour: true}), "\x1b[31mno") {
				t.Error("escapes belong in the coloured text, and only there")
			}
			if t.Failed() {
				t.Log(text)
			}
		})
	}
}
