// Package report is the compatibility report that `mage check` and `penstock check` share: its data, its JSON and its
// text, and the exchange with the child process in which an op is really tried.
package report

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/internal/tool/machine"
	"github.com/penstock-go/penstock/probe"
)

// A Summary is the part of a report that is about the ops, and all of the report on a user's program.
type Summary struct {
	Schema    int                   `json:"schema"`
	CUDAHome  probe.Find            `json:"cuda_home"`
	Compiler  probe.Compiler        `json:"compiler"`
	Libraries map[string]probe.Find `json:"libraries"` // by the name after -l
	Ops       []Op                  `json:"ops"`
	Notes     []string              `json:"notes,omitempty"`
	System    machine.System        `json:"system"`
	Commands  []Command             `json:"commands,omitempty"`
}

// A Report is what is known about one machine. Its JSON fields are API: add to them, and never change one.
type Report struct {
	Summary
	Versions  Versions          `json:"versions"`
	GPUs      []machine.GPU     `json:"gpus"`
	GPUDirect machine.GPUDirect `json:"gpudirect"`
	GDSDirect *bool             `json:"gds_direct"` // whether a real read went by DMA; nil if that is unknown
	Limits    machine.Limits    `json:"limits"`
	Dir       *Dir              `json:"dir,omitempty"`
	Findings  []Finding         `json:"findings"`

	program      Program
	distribution probe.Distribution
	showToolkit  bool
	nvmlError    string
	noVerdict    string // why libcufile did not judge cufile.json
}

// A Command is a program that was run for the report.
type Command struct {
	Args   []string `json:"args"`
	Output string   `json:"output"`
	Error  string   `json:"error,omitempty"`
}

func logged(args []string, output string, err error) Command {
	c := Command{Args: args, Output: output}
	if err != nil {
		c.Error = err.Error()
	}
	return c
}

// fromPlan starts a report with what the builder knows.
func fromPlan(plan *builder.Plan, s Subject) *Report {
	r := &Report{
		Summary: Summary{Schema: 1, System: s.machine().System(), CUDAHome: plan.Toolkit, Compiler: plan.Compiler, Libraries: map[string]probe.Find{}},
		program: s.Program, distribution: s.Host.Distribution(), showToolkit: s.Program == Penstock || usesCUDA(plan),
	}
	for _, v := range plan.Results {
		r.Ops = append(r.Ops, Op{Name: v.Op.Name, Compatible: v.Compatible, Reason: v.Reason, Remedy: r.buildRemedy(v), verdict: v})
		for _, library := range v.Libraries {
			r.Libraries[library.Name] = library.Find
		}
	}
	if err := plan.Err(); err != nil && s.Building {
		for line := range strings.Lines(err.Error()) {
			r.Notes = append(r.Notes, "A build would fail: "+strings.TrimSpace(line))
		}
	}
	return r
}

// JSON returns the report as an indented JSON object and a newline.
func (r *Report) JSON() (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	var err error
	if r.program == Penstock {
		err = encoder.Encode(r)
	} else {
		err = encoder.Encode(r.Summary)
	}
	return text.String(), err
}

func isTrue(b *bool) bool  { return b != nil && *b }
func isFalse(b *bool) bool { return b != nil && !*b }

func sentences(parts ...string) string {
	return strings.TrimSpace(strings.Join(slices.Compact(parts), " "))
}
