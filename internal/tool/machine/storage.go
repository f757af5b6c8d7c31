package machine

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Storage is what lies under a folder.
type Storage struct {
	FileSystem string `json:"file_system"`
	MountPoint string `json:"mount_point"`
	Source     string `json:"source"`
	Device     string `json:"device"`               // the kernel's name for the block device, if there is one
	Transport  string `json:"transport,omitempty"`  // of NFS, such as tcp or rdma
	RAIDLevel  string `json:"raid_level,omitempty"` // of a software array, such as raid0
	UdevRecord *bool  `json:"udev_record"`          // nil without a block device
	Disks      []Disk `json:"disks"`                // several under RAID or LVM
}

// A Disk is one way to the hardware that holds a file system.
type Disk struct {
	Name      string     `json:"name"`
	PCI       string     `json:"pci_address"` // empty if it is not seen on a PCI bus
	Distances []Distance `json:"distances"`   // in the order of the GPUs
}

// A Distance is the nearest point at which the PCIe paths of two devices meet.
type Distance string

// The distances, best first.
const (
	SameSwitch      Distance = "same-switch"
	SameHostBridge  Distance = "same-host-bridge"
	SameNUMANode    Distance = "same-numa-node"
	OtherHostBridge Distance = "other-host-bridge" // and the NUMA nodes are unknown
	OtherNUMANode   Distance = "other-numa-node"
	DistanceUnknown Distance = "unknown"
)

type mount struct {
	point, kind, source, options string
	major, minor                 uint32
}

// Storage describes what holds dir, an absolute name, and how far that is from each GPU.
func (h Host) Storage(dir string, gpus []GPU) Storage {
	var m mount
	dir = h.resolve(dir) + "/"
	// The table is in the order of mounting, and a later mount hides what was at or under its point.
	for _, entry := range h.Mounts() {
		next := mount{entry.Mountpoint, entry.FSType, entry.Source, entry.VFSOptions, uint32(entry.Major), uint32(entry.Minor)}
		if strings.HasPrefix(dir, strings.TrimSuffix(next.point, "/")+"/") && (next.point != "/" || len(m.point) <= 1) {
			m = next
		}
	}
	s := Storage{FileSystem: m.kind, MountPoint: m.point, Source: m.source, Disks: []Disk{}}
	s.Transport = field(strings.ReplaceAll(m.options, ",", "\n"), "proto=")
	if m.major != 0 {
		s.UdevRecord = new(h.UdevRecord(m.major, m.minor) == nil)
	}
	device := h.resolve(fmt.Sprintf("/sys/dev/block/%d:%d", m.major, m.minor))
	if node := h.resolve(m.source); device == "" && strings.HasPrefix(node, "/dev/") { // Btrfs gives its own numbers
		device = h.resolve("/sys/class/block/" + path.Base(node))
	}
	if device == "" {
		return s
	}
	s.Device = path.Base(device)
	s.RAIDLevel = cmp.Or(h.text(device+"/md/level"), h.text(path.Dir(device)+"/md/level")) // the second for a partition
	for _, leaf := range h.leaves(device) {
		disk := Disk{Name: path.Base(leaf), Distances: []Distance{}}
		if chain := pciChain(leaf); len(chain) > 1 {
			disk.PCI = chain[len(chain)-1]
		}
		for _, gpu := range gpus {
			disk.Distances = append(disk.Distances, h.distance(disk.PCI, gpu.PCI))
		}
		s.Disks = append(s.Disks, disk)
	}
	return s
}

// leaves follows partitions, RAID, the device mapper and NVMe's multipath down to hardware.
func (h Host) leaves(device string) []string {
	if h.Exists(device + "/partition") {
		device = path.Dir(device)
	}
	below := h.list(device+"/slaves", "*")
	if strings.Contains(device, "/nvme-subsystem/") {
		below = slices.DeleteFunc(h.list(path.Dir(device), "nvme*"), func(name string) bool { return !nvmeController.MatchString(name) })
	}
	var leaves []string
	for _, name := range below {
		if target := h.resolve(name); target != "" {
			leaves = append(leaves, h.leaves(target)...)
		}
	}
	if len(leaves) == 0 {
		return []string{device}
	}
	slices.Sort(leaves)
	return slices.Compact(leaves)
}

var (
	nvmeController = regexp.MustCompile(`/nvme\d+$`)
	pciElement     = regexp.MustCompile(`pci[0-9a-f]{4,}:[0-9a-f]{2}|[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]`)
)

// pciChain lists the host bridge, the root port, any switch's ports, and the device.
func pciChain(sysfsPath string) []string { return pciElement.FindAllString(sysfsPath, -1) }

func (h Host) distance(from, to string) Distance {
	a, b := pciChain(h.resolve(pciDevices+"/"+from)), pciChain(h.resolve(pciDevices+"/"+to))
	nodeA, nodeB := h.numaNode(from), h.numaNode(to)
	switch {
	case len(a) < 2 || len(b) < 2:
		return DistanceUnknown
	case a[0] == b[0] && a[1] == b[1]:
		return SameSwitch
	case a[0] == b[0]:
		return SameHostBridge
	case nodeA == nil || nodeB == nil:
		return OtherHostBridge
	case *nodeA == *nodeB:
		return SameNUMANode
	}
	return OtherNUMANode
}
