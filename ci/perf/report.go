package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/penstock-go/penstock/internal/core/commit"
)

type report struct {
	Groups []*groupResult `json:"groups"`
}

// A groupResult stands alone, so that the groups of several runs can be merged.
type groupResult struct {
	Name    string    `json:"name"`
	Title   string    `json:"title"`
	Charted bool      `json:"charted"`
	Date    time.Time `json:"date"`
	Seconds float64   `json:"seconds"`
	Machine machine   `json:"machine"`
	Rows    []*row    `json:"rows,omitempty"`
	Checks  []check   `json:"checks,omitempty"`
	Error   string    `json:"error,omitempty"`
}

// failure ignores what became of the peers.
func (rep report) failure() (err error) {
	for _, g := range rep.Groups {
		if g.Error != "" {
			err = errors.Join(err, fmt.Errorf("%s: %s", g.Name, g.Error))
		}
		for _, r := range g.Rows {
			if r.Error != "" && r.Role != peer {
				err = errors.Join(err, fmt.Errorf("%s: %s: %s", g.Name, r.Name, r.Error))
			}
		}
		for _, c := range g.Checks {
			if c.Verdict == missed || c.Verdict == failed {
				err = errors.Join(err, fmt.Errorf("%s: %s: %s", c.Verdict, c.Work, c.Target))
			}
		}
	}
	return err
}

func (g *groupResult) writeText(w io.Writer) error {
	fmt.Fprintf(w, "== %s: %s (%.1f s)\n", g.Name, g.Title, g.Seconds)
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, r := range g.Rows {
		fmt.Fprintln(table, strings.Join(r.cells(), "\t"))
	}
	err := table.Flush()
	for _, c := range g.Checks {
		fmt.Fprintf(w, "  [%s] %s, %s: %s\n", c.Verdict, c.Work, c.Target, c.Measured)
	}
	if g.Error != "" {
		fmt.Fprintf(w, "  [%s] %s\n", failed, g.Error)
	}
	return err
}

func (rep report) save(path string) error {
	if path == "" {
		return nil
	}
	data, err := json.MarshalIndent(rep, "", "  ")
	if err != nil {
		return err
	}
	return (commit.FS{}).WriteFile(path, append(data, '\n'))
}

// load merges reports. A later group replaces an earlier one whole, unless it never ran.
func load(paths []string) (merged report, err error) {
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return merged, err
		}
		var rep report
		if err := json.Unmarshal(data, &rep); err != nil {
			return merged, fmt.Errorf("%s: %w", path, err)
		}
		if len(rep.Groups) == 0 {
			return merged, fmt.Errorf("%s holds no results", path)
		}
		for _, g := range rep.Groups {
			i := slices.IndexFunc(merged.Groups, func(old *groupResult) bool { return old.Name == g.Name })
			if i < 0 {
				merged.Groups = append(merged.Groups, g)
			} else if len(g.Rows) > 0 {
				merged.Groups[i] = g
			}
		}
	}
	slices.SortStableFunc(merged.Groups, func(a, b *groupResult) int {
		return slices.Index(groupNames(), a.Name) - slices.Index(groupNames(), b.Name)
	})
	return merged, nil
}
