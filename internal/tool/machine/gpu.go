package machine

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
)

const pciDevices = "/sys/bus/pci/devices"

// A GPU is what is known of one NVIDIA device. Zero values are unknown, and left out of the JSON.
type GPU struct {
	Name        string   `json:"name,omitempty"`
	UUID        string   `json:"uuid,omitempty"`
	MIG         bool     `json:"mig,omitempty"`         // a slice of a GPU, whose address and link it shares
	Device      *int     `json:"cuda_device,omitempty"` // its number for CUDA in this process
	Generation  string   `json:"generation,omitempty"`
	Capability  string   `json:"compute_capability,omitempty"`
	MemoryBytes int64    `json:"memory_bytes,omitempty"`
	PCI         string   `json:"pci_address,omitempty"`
	NUMANode    *int64   `json:"numa_node,omitempty"`
	Link        Link     `json:"pcie_link,omitzero"`
	MaxLink     Link     `json:"pcie_link_max,omitzero"`
	BAR1Bytes   int64    `json:"bar1_bytes,omitempty"`
	Sources     []string `json:"sources"` // nvml, cuda and sysfs: the first to know a fact gave it
}

// A Link is a PCIe connection.
type Link struct {
	Generation int `json:"generation,omitempty"`
	Width      int `json:"width,omitempty"`
}

// Merge joins NVML's list of the cards with CUDA's of what this process can use. A card that CUDA offers in MIG slices
// is listed as those slices.
func Merge(cards []GPU, devices ...GPU) []GPU {
	var gpus []GPU
	for _, card := range cards {
		before := len(gpus)
		for _, d := range devices {
			if !d.isOn(card) {
				continue
			}
			merged, lesser := card, d
			if d.isSlice() || d.UUID != "" && card.UUID != "" && d.UUID != card.UUID {
				merged, lesser = d.asSlice(), card
			}
			merged.fillFrom(lesser)
			gpus = append(gpus, merged)
		}
		if len(gpus) == before {
			gpus = append(gpus, card)
		}
	}
	for _, d := range devices {
		if slices.ContainsFunc(cards, d.isOn) {
			continue
		}
		if d.isSlice() {
			d = d.asSlice()
		}
		gpus = append(gpus, d)
	}
	return gpus
}

func (g GPU) isOn(card GPU) bool {
	return g.UUID != "" && g.UUID == card.UUID || g.PCI != "" && g.PCI == card.PCI
}

// isSlice goes by CUDA's name, such as "NVIDIA A100-SXM4-40GB MIG 1g.5gb".
func (g GPU) isSlice() bool { return strings.Contains(g.Name, " MIG ") }

func (g GPU) asSlice() GPU {
	g.MIG, g.UUID = true, strings.Replace(g.UUID, "GPU-", "MIG-", 1) // as nvidia-smi prints it
	return g
}

// fillFrom takes what g lacks from a lesser source. A slice has only a part of its card's memory and BAR1.
func (g *GPU) fillFrom(o GPU) {
	g.Name, g.PCI, g.Capability = cmp.Or(g.Name, o.Name), cmp.Or(g.PCI, o.PCI), cmp.Or(g.Capability, o.Capability)
	g.Device, g.NUMANode = cmp.Or(g.Device, o.Device), cmp.Or(g.NUMANode, o.NUMANode)
	g.Link, g.MaxLink = cmp.Or(g.Link, o.Link), cmp.Or(g.MaxLink, o.MaxLink)
	if !g.MIG {
		g.UUID, g.MemoryBytes, g.BAR1Bytes = cmp.Or(g.UUID, o.UUID), cmp.Or(g.MemoryBytes, o.MemoryBytes), cmp.Or(g.BAR1Bytes, o.BAR1Bytes)
	}
	g.Sources = slices.Compact(slices.Concat(g.Sources, o.Sources))
}

// GPUs completes what the driver said from sysfs. Only if it said nothing are the devices on the bus listed, since a
// container's sysfs also shows those of its neighbours.
func (h Host) GPUs(fromDriver []GPU) []GPU {
	gpus := append([]GPU{}, fromDriver...)
	for _, address := range h.nvidiaDevices() {
		if len(fromDriver) == 0 {
			gpus = append(gpus, h.gpuAt(address))
		}
		for i, g := range fromDriver {
			if g.PCI == address {
				gpus[i].fillFrom(h.gpuAt(address))
			}
		}
	}
	for i := range gpus {
		gpus[i].Generation = generation(gpus[i].Capability)
	}
	return gpus
}

func (h Host) nvidiaDevices() []string {
	var addresses []string
	for _, dir := range h.list(pciDevices, "*") {
		// Class 3 is display controllers, which leaves out NVSwitches and HDMI audio.
		if h.text(dir+"/vendor") == "0x10de" && strings.HasPrefix(h.text(dir+"/class"), "0x03") {
			addresses = append(addresses, path.Base(dir))
		}
	}
	return addresses
}

func (h Host) gpuAt(address string) GPU {
	dir := pciDevices + "/" + address
	g := GPU{
		Name: field(h.text("/proc/driver/nvidia/gpus/"+address+"/information"), "Model:"), PCI: address,
		NUMANode: h.numaNode(address), Link: h.link(dir + "/current"), MaxLink: h.link(dir + "/max"), Sources: []string{"sysfs"},
	}
	// NVIDIA's BAR1 is the second region in use. A 64-bit first one takes two lines.
	var sizes []int64
	lines := strings.Split(h.text(dir+"/resource"), "\n")
	for _, line := range lines[:min(3, len(lines))] {
		var start, end int64
		if _, err := fmt.Sscanf(line, "0x%x 0x%x", &start, &end); err == nil && end > start {
			sizes = append(sizes, end-start+1)
		}
	}
	if len(sizes) > 1 {
		g.BAR1Bytes = sizes[1]
	}
	return g
}

func (h Host) numaNode(address string) *int64 {
	if node := h.number(pciDevices + "/" + address + "/numa_node"); node != nil && *node >= 0 {
		return node
	}
	return nil
}

func (h Host) link(prefix string) Link {
	rate, _, _ := strings.Cut(h.text(prefix+"_link_speed"), " ")
	width, _ := strconv.Atoi(h.text(prefix + "_link_width"))
	generation := slices.Index([]string{"2.5", "5", "8", "16", "32", "64"}, strings.TrimSuffix(rate, ".0")) + 1
	if generation == 0 || width < 1 || width > 32 { // what a virtual or sleeping device shows
		return Link{}
	}
	return Link{generation, width}
}

func generation(capability string) string {
	major, _, _ := strings.Cut(capability, ".")
	// Later members of this family are not known to be Blackwell.
	if major == "10" && capability > "10.3" {
		return ""
	}
	return cmp.Or(map[string]string{"7.5": "Turing", "8.9": "Ada"}[capability], map[string]string{
		"3": "Kepler", "5": "Maxwell", "6": "Pascal", "7": "Volta", "8": "Ampere", "9": "Hopper",
		"10": "Blackwell", "11": "Blackwell", "12": "Blackwell",
	}[major])
}

// PCIAddress puts an address from NVML or CUDA in the kernel's form. It returns nothing for a malformed one.
func PCIAddress(text string) string {
	var domain, bus, device, function uint32
	if _, err := fmt.Sscanf(text, "%x:%x:%x.%x", &domain, &bus, &device, &function); err != nil {
		return ""
	}
	return fmt.Sprintf("%04x:%02x:%02x.%x", domain, bus, device, function)
}
