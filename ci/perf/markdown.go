package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/penstock-go/penstock/internal/core/commit"
)

const (
	beginMark = "<!-- perf:begin -->"
	endMark   = "<!-- perf:end -->"
)

// render replaces the marked section of a page, and writes the chart and the merged results beside it.
func render(paths []string, page string) error {
	rep, err := load(paths)
	if err != nil {
		return err
	}
	old, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	head, rest, _ := strings.Cut(string(old), beginMark)
	_, tail, found := strings.Cut(rest, endMark)
	if !found {
		return fmt.Errorf("%s needs the line %s and, after it, %s", page, beginMark, endMark)
	}
	stem := strings.TrimSuffix(page, filepath.Ext(page))
	if err := rep.save(stem + ".json"); err != nil {
		return err
	}
	chartPath := stem + ".svg"
	if err := (commit.FS{}).WriteFile(chartPath, []byte(rep.chart())); err != nil {
		return err
	}
	return (commit.FS{}).WriteFile(page, []byte(head+beginMark+"\n"+rep.markdown(filepath.Base(chartPath))+"\n"+endMark+tail))
}

func (rep report) markdown(chart string) string {
	var b strings.Builder
	fmt.Fprintf(&b, "\n![Penstock's speed beside the machine's ceilings and its peers](%s)\n\n## Figures\n", chart)
	var missing []string
	for _, g := range rep.Groups {
		if slices.ContainsFunc(g.Checks, func(c check) bool { return c.Verdict == missed }) {
			missing = append(missing, fmt.Sprintf("[%s](#%[1]s)", g.Name))
		}
	}
	if len(missing) > 0 {
		fmt.Fprintf(&b, "\nA target is missed in %s.\n", strings.Join(missing, ", "))
	}
	for _, g := range rep.Groups {
		fmt.Fprintf(&b, "\n### %s\n\n", g.Name)
		g.writeRows(&b)
		g.writeChecks(&b)
	}
	b.WriteString("\n## Machine\n\n")
	rep.writeMachines(&b)
	return b.String()
}

// writeRows puts the CPU time of a row into its line.
func (g *groupResult) writeRows(b *strings.Builder) {
	writeHeader(b, g.Title, "Median", "Range (runs)", "How")
	for i, r := range g.Rows {
		if r.Unit == cpuPerGB {
			continue
		}
		cells := r.cells()
		for _, later := range g.Rows[i:] {
			if later.Name == r.beside("CPU", cpuPerGB).Name && len(later.Samples) > 0 {
				cells[1] += ", CPU " + later.Unit.format(later.Median)
			}
		}
		writeCells(b, cells...)
	}
	b.WriteString("\n")
}

// writeChecks repeats neither the title nor the figures behind a ratio.
func (g *groupResult) writeChecks(b *strings.Builder) {
	writeHeader(b, "Target", "Measured", "Verdict")
	for _, c := range g.Checks {
		if c.Ratio != 0 {
			c.Measured = fmt.Sprintf("%.3fx", c.Ratio)
		}
		if work := strings.TrimLeft(strings.TrimPrefix(c.Work, g.Title), ",: "); work != "" {
			c.Target = work + ": " + c.Target
		}
		writeCells(b, c.Target, c.Measured, string(c.Verdict))
	}
	if g.Error != "" {
		writeCells(b, "", g.Error, string(failed))
	}
}

// writeMachines gives a line to each machine and day.
func (rep report) writeMachines(b *strings.Builder) {
	type place struct{ day, hardware string }
	var order []place
	groups, versions := map[place][]string{}, map[place]map[string]string{}
	for _, g := range rep.Groups {
		at := place{g.Date.Format(time.DateOnly), g.Machine.String()}
		if groups[at] == nil {
			order, versions[at] = append(order, at), map[string]string{}
		}
		groups[at] = append(groups[at], g.Name)
		maps.Copy(versions[at], g.Machine.Versions)
	}
	writeHeader(b, "Date", "Machine", "Software", "Groups")
	for _, at := range order {
		var software []string
		for _, name := range slices.Sorted(maps.Keys(versions[at])) {
			software = append(software, name+" "+cmp.Or(versions[at][name], "of unknown version"))
		}
		writeCells(b, at.day, at.hardware, strings.Join(software, ", "), strings.Join(groups[at], ", "))
	}
}

func writeHeader(b *strings.Builder, cells ...string) {
	writeCells(b, cells...)
	b.WriteString(strings.Repeat("|---", len(cells)) + "|\n")
}

func writeCells(b *strings.Builder, cells ...string) {
	escape := strings.NewReplacer("|", `\|`, "\n", " ", "<", "&lt;")
	for _, cell := range cells {
		b.WriteString("| " + escape.Replace(cell) + " ")
	}
	b.WriteString("|\n")
}
