package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/probe"
)

const remedyMark = "-> "

// Text returns the report for a person to read.
func (r *Report) Text(style Style) string {
	p := &page{Style: style}
	p.table(false, []string{r.systemLine()})
	r.writeOps(p)
	p.table(true, slices.Concat([][]string{{"Software"}}, r.findRows(), r.findingRows(inVersions))...)
	if r.program == Penstock {
		r.writeMachine(p)
	}
	r.writeNotes(p)
	for _, c := range r.Commands {
		fmt.Fprintf(p, "\n%s\n", p.paint(bold, clean("$ "+strings.Join(c.Args, " "))))
		for line := range strings.Lines(c.Output + "\n(" + cmp.Or(c.Error, "succeeded") + ")") {
			if line = strings.TrimRight(clean(line), " "); line != "" {
				fmt.Fprintf(p, "  %s\n", line)
			}
		}
	}
	return p.String()
}

func (r *Report) writeMachine(p *page) {
	if len(r.GPUs) == 0 {
		p.table(false, []string{"No NVIDIA GPU is visible."})
	} else {
		p.table(true, r.gpuRows()...)
	}
	if rows := r.findingRows(inGPUs); len(rows) > 0 {
		p.table(false, rows...)
	}
	p.table(true, append([][]string{{"GPUDirect Storage"}}, r.findingRows(inGPUDirect)...)...)
	p.table(true, append([][]string{{"Limits"}}, r.findingRows(inLimits)...)...)
	if r.Dir != nil {
		p.table(true, append([][]string{{"Folder " + r.Dir.Path}}, r.findingRows(inDir)...)...)
	}
}

func (r *Report) systemLine() string {
	s := r.System
	parts := []string{cmp.Or(s.Distribution, "Unknown distribution"), "kernel " + orUnknown(s.Kernel)}
	if s.WSL {
		parts = append(parts, "WSL")
	} else if isTrue(s.VM) {
		parts = append(parts, "virtual machine")
	}
	if s.Container != "" {
		parts = append(parts, "container ("+s.Container+")")
	}
	return strings.Join(parts, ", ")
}

func (r *Report) writeOps(p *page) {
	rows := [][]string{{"op", "compatible", "built", "usable"}}
	var reasons [][]string
	for _, op := range r.Ops {
		cells := []string{op.Name, word(&op.Compatible), word(op.Built), word(op.Usable)}
		if op.Detail != "" {
			cells = append(cells, op.Detail)
		}
		rows = append(rows, cells)
		if op.Reason != "" {
			reasons = append(reasons, []string{op.Name + ":", op.Reason})
		}
		if op.Remedy != "" {
			reasons = append(reasons, []string{"", remedyMark + op.Remedy})
		}
	}
	p.table(true, rows...)
	if len(reasons) > 0 {
		p.table(false, reasons...)
	}
}

func (r *Report) writeNotes(p *page) {
	for _, note := range r.Notes {
		p.table(false, []string{note})
	}
}

func row(name string, status Status, detail string) []string {
	if status == Info {
		status = ""
	}
	return []string{fmt.Sprintf("  %-14s", name), string(status), detail}
}

func (r *Report) findingRows(section string) [][]string {
	var rows [][]string
	for _, f := range r.Findings {
		if f.Section != section {
			continue
		}
		if rows = append(rows, row(f.Name, f.Status, f.Detail)); f.Remedy != "" {
			rows = append(rows, row("", Info, remedyMark+f.Remedy))
		}
	}
	return rows
}

func (r *Report) findRows() [][]string {
	var rows [][]string
	add := func(name string, find probe.Find) {
		detail := "not found"
		if find.Found() {
			detail = fmt.Sprintf("%s (%s), %s", find.Path, find.Source, cmp.Or(find.Version, "version unknown"))
		}
		rows = append(rows, row(name, Info, detail))
		for _, rejected := range find.Rejected {
			rows = append(rows, row("", Info, "rejected: "+rejected.String()))
		}
	}
	add("C compiler", probe.Find{Path: strings.Join(r.Compiler.Command, " "), Source: r.Compiler.Source, Version: r.Compiler.Version})
	if r.showToolkit {
		add("CUDA toolkit", r.CUDAHome)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Libraries)) {
		add("lib"+name, r.Libraries[name])
	}
	return rows
}
