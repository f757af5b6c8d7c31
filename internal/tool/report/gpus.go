package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/penstock-go/penstock/internal/tool/machine"
)

func (r *Report) judgeGPUs() {
	if len(r.GPUs) == 0 {
		return
	}
	if r.nvmlError != "" {
		r.about(inGPUs, "nvml")(Info, r.nvmlError, "")
	}
	if !r.gpusAnswered() {
		r.about(inGPUs, "visibility")(Unknown, "these are on the PCI bus, and no driver confirmed that this process can use them", "")
	}
	// An idle GPU lowers its link's speed, so only the width says something.
	// On Grace data takes another link, beside which PCIe has one lane.
	for _, g := range r.GPUs {
		if g.Link.Width > 0 && g.Link.Width < g.MaxLink.Width && !r.System.Grace {
			r.about(inGPUs, "pcie")(Warn, fmt.Sprintf("%s has %d of its %d lanes", g.PCI, g.Link.Width, g.MaxLink.Width),
				"If that is so under load too, check the slot, the riser and the firmware's lane settings.")
		}
	}
}

func (r *Report) gpusAnswered() bool {
	return slices.ContainsFunc(r.GPUs, func(g machine.GPU) bool { return !slices.Equal(g.Sources, []string{"sysfs"}) })
}

// gpuName is the GPU's number for CUDA, and so for --device, or else its address.
func gpuName(g machine.GPU) string {
	if g.Device == nil {
		return orUnknown(g.PCI)
	}
	return strconv.Itoa(*g.Device)
}

func (r *Report) gpuRows() [][]string {
	rows := [][]string{{"GPU", "name", "generation", "compute", "memory", "PCI", "NUMA", "PCIe", "BAR1"}}
	for _, g := range r.GPUs {
		number, node, link := "-", unknown, linkText(cmp.Or(g.Link, g.MaxLink))
		if g.Device != nil {
			number = gpuName(g)
		}
		if g.NUMANode != nil {
			node = strconv.FormatInt(*g.NUMANode, 10)
		}
		if none := (machine.Link{}); g.Link == none && g.MaxLink != none {
			link = "up to " + link
		} else if g.MaxLink != none && g.MaxLink != g.Link {
			link += " of " + linkText(g.MaxLink)
		}
		rows = append(rows, []string{number, orUnknown(g.Name), orUnknown(g.Generation), orUnknown(g.Capability),
			shown("%d MiB", g.MemoryBytes>>20), orUnknown(g.PCI), node, link, shown("%d MiB", g.BAR1Bytes>>20)})
	}
	return rows
}

func linkText(l machine.Link) string {
	if l == (machine.Link{}) {
		return unknown
	}
	return shown("Gen%d", l.Generation) + " " + shown("x%d", l.Width)
}
