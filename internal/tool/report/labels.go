package report

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-go/penstock/internal/tool/machine"
)

// Node Feature Discovery accepts this namespace under any configuration.
const labelPrefix = "feature.node.kubernetes.io/penstock-"

var notInLabel = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)

// labelValue makes text fit Kubernetes: at most 63 of those characters, with a letter or digit at each end.
func labelValue(text string) string {
	text = strings.Trim(notInLabel.ReplaceAllString(text, "-"), "-_.")
	return orUnknown(strings.TrimRight(text[:min(len(text), 63)], "-_."))
}

// Labels returns a feature file for Node Feature Discovery.
func (r *Report) Labels() string {
	var text strings.Builder
	label := func(name, value string) { fmt.Fprintf(&text, "%s%s=%s\n", labelPrefix, name, labelValue(value)) }
	truth := func(name string, value *bool) {
		if value == nil {
			label(name, unknown)
		} else {
			label(name, strconv.FormatBool(*value))
		}
	}
	for _, op := range r.Ops {
		truth(op.Name, op.Usable)
	}
	if r.program != Penstock {
		return text.String()
	}
	truth(directName, r.GDSDirect)
	truth("nvidia-fs", r.GPUDirect.NvidiaFS)
	label("iommu", string(r.GPUDirect.IOMMU))
	label("driver.version", r.Versions.Driver)
	label("driver.cuda", r.Versions.DriverCUDA)
	label("cufile.version", r.Versions.CuFile)
	if r.gpusAnswered() {
		shared := func(fact func(machine.GPU) string) string {
			if slices.ContainsFunc(r.GPUs, func(g machine.GPU) bool { return fact(g) != fact(r.GPUs[0]) }) {
				return "mixed"
			}
			return fact(r.GPUs[0])
		}
		label("gpu.count", strconv.Itoa(len(r.GPUs)))
		label("gpu.name", shared(func(g machine.GPU) string { return g.Name }))
		label("gpu.generation", shared(func(g machine.GPU) string { return g.Generation }))
		label("gpu.compute", shared(func(g machine.GPU) string { return g.Capability }))
		label("gpu.memory-mib", shared(func(g machine.GPU) string { return shown("%d", g.MemoryBytes>>20) }))
	}
	if r.Dir != nil {
		label("dir.file-system", r.Dir.FileSystem)
		label("dir.route", r.Dir.Transfer.Route)
	}
	return text.String()
}
