package main

import (
	"context"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/penstock-go/penstock/gds/checkpoint"
)

// A runError says that an input is a run's folder of steps, and not one model.
type runError struct {
	address string
	steps   []checkpoint.Step // the newest first
}

func (e runError) Error() string {
	return fmt.Sprintf("%s is a run's folder of checkpoints. Name one of its steps, such as %s", e.address, shown(e.steps[0].Path))
}

// findRun returns a runError if the input has steps, and nil otherwise.
func findRun(ctx context.Context, in input) error {
	if steps, _ := checkpoint.Steps(ctx, in.given); len(steps) > 0 { // what cannot be listed is no run
		return runError{in.address, steps}
	}
	return nil
}

// A runReport is what inspect and verify print for a run. Its JSON fields are a promise to scripts.
type runReport struct {
	Schema int          `json:"schema"`
	Path   string       `json:"path"`
	Steps  []stepReport `json:"steps"`
}

type stepReport struct {
	Step      int64    `json:"step"`
	Path      string   `json:"path"`
	Ranks     int      `json:"ranks"`
	Tensors   int      `json:"tensors"`
	Bytes     int64    `json:"bytes"`
	Latest    bool     `json:"latest"`
	Abandoned bool     `json:"abandoned"`
	Error     string   `json:"error,omitempty"`
	Damaged   []damage `json:"damaged,omitempty"`
}

// listRun checks each step's manifest and files. A step that fails has the reason in its report.
func listRun(ctx context.Context, run runError) (*runReport, error) {
	r := &runReport{Schema: 1, Path: run.address}
	hasLatest := false
	for _, step := range run.steps {
		s := stepReport{Step: step.Number, Path: shown(step.Path), Abandoned: step.Abandoned}
		if c, err := checkpoint.Read(ctx, step.Path); err != nil {
			s.Error = err.Error()
		} else {
			s.Ranks, s.Tensors = len(c.State), len(c.Tensors)
			for _, t := range c.Tensors {
				s.Bytes += t.Size()
			}
			// PyTorch's own shards have no ranks' states, and a resume passes over them.
			s.Latest = !hasLatest && s.Ranks > 0
			hasLatest = hasLatest || s.Latest
		}
		r.Steps = append(r.Steps, s)
	}
	return r, ctx.Err()
}

// write prints the report. sound is the word for a step with nothing wrong.
func (r *runReport) write(env *environment, asJSON bool, sound string) error {
	if asJSON {
		return writeJSON(env.stdout, r)
	}
	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "step\tranks\ttensors\tsize\tstate")
	for _, s := range r.Steps {
		state := sound
		switch {
		case s.Error != "":
			state = "damaged: " + s.Error
		case len(s.Damaged) > 0:
			state = "damaged, in " + describeDamaged(s.Damaged)
		}
		if s.Latest {
			state = "latest, " + state
		} else if s.Abandoned {
			state = "abandoned, " + state
		}
		fmt.Fprintf(table, "%d\t%d\t%d\t%s\t%s\n", s.Step, s.Ranks, s.Tensors, formatBytes(s.Bytes), printable(state))
	}
	_ = table.Flush() // a strings.Builder takes everything
	return writeText(env.stdout, b.String())
}
