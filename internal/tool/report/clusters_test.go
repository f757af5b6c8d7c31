//go:build linux

package report

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/internal/testkit/probetest"
	"github.com/penstock-go/penstock/internal/tool/machine"
	"github.com/penstock-go/penstock/probe"
)

// p2pdma is a cufile.json with the switch on in the given sections.
func p2pdma(sections ...string) string {
	var members []string
	for _, section := range sections {
		member := `"use_pci_p2pdma": true`
		for _, key := range slices.Backward(strings.Split(section, ".")) {
			member = `"` + key + `": {` + member + `}`
		}
		members = append(members, member)
	}
	return "etc/cufile.json={" + strings.Join(members, ",") + "}"
}

func mounted(kind, source, options string) []string {
	return []string{"raid/x", "proc/self/mountinfo=2 1 0:50 / /raid rw - " + kind + " " + source + " " + options + "\n"}
}

func TestClusters(t *testing.T) {
	raid0 := []string{"raid/x", "proc/self/mountinfo=2 1 9:0 / /raid rw - xfs /dev/md0 rw\n", "sys/module/nvme_core/parameters/multipath=N",
		"sys/dev/block/9:0->../../devices/virtual/block/md0", "sys/devices/virtual/block/md0/md/level=raid0", "proc/sys/kernel/osrelease=6.8.0-51"}
	x86 := append([]string{"proc/cpuinfo=flags\t: fpu", "proc/kallsyms=0 T pci_p2pdma_add_resource",
		`proc/driver/nvidia/params=RegistryDwords: "RMForceStaticBar1=1;RmForceDisableIomapWC=1;"`}, raid0...)
	grace := slices.Concat(raid0, device("pci0009:00/0009:01:00.0", "0", append(slices.Clip(hopper), "current_link_width=1", "iommu_group/type=DMA")...),
		[]string{"sys/devices/soc0/soc_id=jep106:036b:0241", "sys/class/iommu/smmu3", "proc/kallsyms=0 T start_kernel", "sys/module/nvme_core/parameters/multipath=Y"})
	cufile := func(version string) string { return "usr/local/cuda/lib64/libcufile.so." + version }
	with := func(base []string, more ...string) []string { return slices.Concat(base, more) }
	for name, c := range map[string]struct {
		files, env []string
		said       *LibrarySettings
		want, not  string // patterns, separated by semicolons
	}{
		"Grace Hopper": {files: with(grace, p2pdma("properties", "block.raid")),
			want: "iommu +ok +translating, as Grace;p2pdma +ok .* for block.raid.*C2C", not: "iommu=pt|multipath|static-bar1|neither|lanes|RAID0"},
		"Grace Hopper in passthrough": {files: with(grace, "sys/devices/pci0009:00/0009:01:00.0/iommu_group/type=identity"),
			want: "iommu +warn +passthrough;iommu.passthrough=0"},
		"Grace by its GPU": {files: with(raid0, "proc/driver/nvidia/gpus/0009:01:00.0/information=Model: \t NVIDIA GH200 480GB", "sys/class/iommu/"),
			want: "iommu +warn +off"},
		"P2PDMA": {files: with(x86, p2pdma("properties", "block.nvme"), cufile("1.17.0")),
			want: "p2pdma +ok .* for block.nvme, and the kernel;p2pdma +no .* RAID0 only on Grace", not: "multipath|static-bar1"},
		"P2PDMA on Linux 7.1":     {files: with(x86, p2pdma("properties", "block.raid"), "proc/sys/kernel/osrelease=7.1.2"), not: "p2pdma +no"},
		"P2PDMA off for RAID":     {files: with(x86, p2pdma("properties", "block.nvme"), "proc/sys/kernel/osrelease=7.1.2"), want: "p2pdma +no +off for RAID"},
		"P2PDMA only for NVMe":    {files: with(x86, p2pdma("block.nvme")), want: "p2pdma +warn +off;neither nvidia-fs nor P2PDMA"},
		"P2PDMA for no storage":   {files: with(x86, p2pdma("properties"), cufile("1.17.0")), want: "p2pdma +no .* for no kind of storage"},
		"P2PDMA with cuFile 1.13": {files: with(x86, p2pdma("properties"), cufile("1.13.1")), want: "p2pdma +ok"},
		"P2PDMA on a stock kernel": {files: with(x86, p2pdma("properties", "block.nvme"), "sys/module/nvme_core/parameters/multipath=Y",
			`proc/driver/nvidia/params=RegistryDwords: ""`), want: "nvme-multipath +warn;static-bar1 +warn"},
		"variables that cuFile ignores": {files: x86, env: []string{"CUFILE_FORCE_COMPAT_MODE=1", "CUFILE_USE_PCIP2PDMA=1", "CUFILE_ENV_PATH_JSON=/typo"},
			want: "variables +warn .*JSON=/typo, CUFILE_USE_PCIP2PDMA=1, CUFILE_FORCE_COMPAT_MODE=1;p2pdma +off", not: "is forced"},
		"a variable that only old releases have": {files: x86, env: []string{"CUFILE_ALLOW_COMPAT_MODE=false"}, not: "allow_compat_mode is"},
		"the library outranks that variable": {files: x86, env: []string{"CUFILE_ALLOW_COMPAT_MODE=false"},
			said: &LibrarySettings{Accepted: true, AllowCompat: new(true)}, want: "cufile.json +ok .* allow_compat_mode is true"},
		"forced":            {files: x86, env: []string{"CUFILE_FORCE_COMPAT_MODE=True"}, want: "cufile.json +no +compatibility mode is forced"},
		"a file not judged": {files: with(x86, p2pdma()), want: "cufile.json +unknown .* no verdict"},
		"a file refused":    {files: with(x86, p2pdma()), said: &LibrarySettings{}, want: "cufile.json +no .* refuses;gds-direct +no +libcufile refuses"},
		"Lustre":            {files: mounted("lustre", "10.0.0.1@o2ib:/scratch", "rw,flock"), want: "gpudirect +Lustre .* posix_gds_min_kb", not: "no udev record"},
		"WekaFS":            {files: mounted("wekafs", "default", "rw,writecache"), want: "gpudirect +WekaFS .* writes go through host"},
		"NFS over RDMA":     {files: mounted("nfs", "10.0.0.1:/x", "rw,vers=3,mountproto=tcp,proto=rdma,port=20049"), want: "gpudirect +NFS over RDMA can"},
		"NFS over TCP":      {files: mounted("nfs4", "10.0.0.1:/x", "rw,proto=tcp"), want: "gpudirect +no +NFS over tcp;proto=rdma"},
		"FUSE":              {files: mounted("fuse.s3fs", "s3fs", "rw"), want: "FUSE has no DMA"},
	} {
		t.Run(name, func(t *testing.T) {
			host := probe.Host{Root: probetest.Tree(t, c.files...), Env: append([]string{}, c.env...)}
			text := gather(t, Subject{Host: host, Ops: builder.Ops(), Binary: answering(t, Answer{Settings: c.said})}, Options{Dir: "/raid"}).Text(Style{})
			for want := range strings.SplitSeq(c.want, ";") {
				if !regexp.MustCompile(want).MatchString(text) {
					t.Errorf("want %q", want)
				}
			}
			if found := regexp.MustCompile(c.not).FindString(text); found != "" {
				t.Errorf("found %q", found)
			}
			if t.Failed() {
				t.Log(text)
			}
		})
	}
}

func TestMIGSlicesHaveTheirOwnMemory(t *testing.T) {
	card := machine.GPU{Name: "A100", UUID: "GPU-a", PCI: "0000:03:00.0", MemoryBytes: 40 << 30, BAR1Bytes: 64 << 30, Sources: []string{"nvml"}}
	slice := func(number int, name string) machine.GPU {
		return machine.GPU{Name: name, UUID: "GPU-" + name[len(name)-3:], Device: &number, PCI: card.PCI, MemoryBytes: 5 << 30, Sources: []string{"cuda"}}
	}
	host := machine.Host{}
	host.Root = probetest.Tree(t, dgx...)
	for name, merged := range map[string][]machine.GPU{
		"with NVML": machine.Merge([]machine.GPU{card}, slice(0, "A100 MIG one"), slice(1, "unnamed two")),
		"without":   machine.Merge(nil, slice(0, "A100 MIG one"), slice(1, "A100 MIG two")),
	} {
		var uuids []string
		for _, g := range host.GPUs(merged) {
			uuids = append(uuids, g.UUID)
			if !g.MIG || g.MemoryBytes != 5<<30 || g.BAR1Bytes != 0 || g.NUMANode == nil || g.MaxLink.Width != 16 {
				t.Errorf("%s: %+v", name, g)
			}
		}
		if !slices.Equal(uuids, []string{"MIG-one", "MIG-two"}) {
			t.Errorf("%s: %q", name, uuids)
		}
	}
	whole, want := slice(0, "A100"), card
	whole.UUID, want.Device, want.Sources = card.UUID, whole.Device, []string{"nvml", "cuda"}
	if got := machine.Merge([]machine.GPU{card}, whole); !reflect.DeepEqual(got, []machine.GPU{want}) {
		t.Errorf("a whole GPU: %+v", got)
	}
}
