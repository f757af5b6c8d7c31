package qualify

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/penstock-go/penstock/aio"
)

// Name is that of the GPU, or "host memory".
func (m Memory) Name() string {
	if m.GPU == nil {
		return "host memory"
	}
	return strings.TrimSuffix(fmt.Sprintf("GPU %d (%s)", m.GPU.Ordinal, m.GPU.Name), " ()")
}

// Text has a table for each memory, and under it why a route was not taken.
func (r Report) Text() string {
	var b strings.Builder
	for _, m := range r.Memories {
		m.writeTable(&b)
		for _, note := range m.notes() {
			fmt.Fprintf(&b, "  %s\n", note)
		}
		b.WriteString("\n")
	}
	if r.Cached {
		b.WriteString("The test file stayed in the page cache, so the reads do not show a disk's speed.\n")
	}
	return b.String()
}

func (m Memory) writeTable(b *strings.Builder) {
	var settings, names []string
	cells := map[[2]string]string{}
	for _, r := range m.Results {
		settings, names = appendNew(settings, r.Setting), appendNew(names, r.Transfer)
		cells[[2]string{r.Transfer, r.Setting}] = r.cell()
	}
	fmt.Fprintln(b, m.Name())
	table := tabwriter.NewWriter(b, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\t%s\n", strings.Join(settings, "\t"))
	for _, name := range names {
		fmt.Fprint(table, name)
		for _, setting := range settings {
			fmt.Fprint(table, "\t", cells[[2]string{name, setting}])
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush() // a strings.Builder takes everything
}

func (r Result) cell() string {
	switch r.Status {
	case Verified:
		return strings.TrimSpace(fmt.Sprint(r.BytesPerSecond, " ", r.Route.Path()))
	case Failed:
		return "FAILED"
	}
	return string(r.Status)
}

// testFile matches the start of an error that differs only in the test file that it is about.
var testFile = regexp.MustCompile(`^.*penstock-measure-\d+: (at offset \d+: )?`)

func (m Memory) notes() (notes []string) {
	for _, r := range m.Results {
		switch r.Status {
		case Failed:
			notes = append(notes, fmt.Sprintf("%s, %s FAILED: %s", r.Setting, r.Transfer, r.Error))
		case Unavailable:
			notes = appendNew(notes, r.Setting+": "+testFile.ReplaceAllString(r.Error, ""))
		}
		for _, f := range r.Route.Fallbacks {
			if f.Reason != aio.ReasonUnaligned { // which some transfers ask for
				notes = appendNew(notes, r.Setting+": "+testFile.ReplaceAllString(f.Detail, ""))
			}
		}
	}
	return notes
}

func appendNew(list []string, s string) []string {
	if slices.Contains(list, s) {
		return list
	}
	return append(list, s)
}
