package builder

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/penstock-go/penstock/probe"
)

// Table returns the plan for a person to read: each op's verdict, what was found where, and a reason and a remedy for
// each no. Its layout may change; programs should read [Plan.Results].
func (p *Plan) Table() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 10, 0, 2, ' ', 0)
	word := map[bool]string{true: "yes", false: "no"}
	fmt.Fprintln(table, "op\tcompatible\tselected")
	for _, r := range p.Results {
		fmt.Fprintf(table, "%s\t%s\t%s\n", r.Op.Name, word[r.Compatible], word[r.Selected])
	}
	fmt.Fprintln(table)
	c := p.Compiler
	writeFind(table, "C compiler", probe.Find{Path: strings.Join(c.Command, " "), Source: c.Source, Version: c.Version})
	if slices.ContainsFunc(p.Results, func(r *Result) bool { return r.Op.usesToolkit() }) {
		writeFind(table, "CUDA toolkit", p.Toolkit)
	}
	shown := map[string]bool{}
	for _, r := range p.Results {
		for _, library := range r.Libraries {
			if !shown[library.Name] {
				writeFind(table, "lib"+library.Name, library.Find)
			}
			shown[library.Name] = true
		}
	}
	_ = table.Flush() // a strings.Builder takes everything
	for _, r := range p.Results {
		if r.Reason != "" {
			fmt.Fprintf(&text, "\n%s: %s\n", r.Op.Name, r.Reason)
		}
		if r.Remedy != "" {
			fmt.Fprintf(&text, "  %s\n", r.Remedy)
		}
	}
	return text.String()
}

// usesToolkit reports whether one of the op's own needs looks for the CUDA toolkit.
func (op *Op) usesToolkit() bool {
	return slices.ContainsFunc(op.Needs, func(need Need) bool {
		switch need.(type) {
		case cudaPlatform, toolkitVersion:
			return true
		}
		return false
	})
}

func writeFind(w io.Writer, name string, find probe.Find) {
	switch {
	case !find.Found():
		fmt.Fprintf(w, "%s\tnot found\n", name)
	case find.Version == "":
		fmt.Fprintf(w, "%s\t%s (%s)\n", name, find.Path, find.Source)
	default:
		fmt.Fprintf(w, "%s\t%s (%s), %s\n", name, find.Path, find.Source, find.Version)
	}
	for _, rejected := range find.Rejected {
		fmt.Fprintf(w, "\trejected: %s\n", rejected)
	}
}
