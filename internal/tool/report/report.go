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

// A Report is what is known about one machine. Its JSON fields are API: add to them, and never change one.
type Report struct {
	Schema    int                   `json:"schema"`
	CUDAHome  probe.Find            `json:"cuda_home"`
	Compiler  probe.Compiler        `json:"compiler"`
	Libraries map[string]probe.Find `json:"libraries"` // by the name after -l
	Ops       []Op                  `json:"ops"`
	Notes     []string              `json:"notes,omitempty"`

	System    machine.System    `json:"system"`
	Versions  Versions          `json:"versions"`
	GPUs      []machine.GPU     `json:"gpus"`
	GPUDirect machine.GPUDirect `json:"gpudirect"`
	GDSDirect *bool             `json:"gds_direct"` // whether a real read went by DMA; nil if that is unknown
	Limits    machine.Limits    `json:"limits"`
	Dir       *Dir              `json:"dir,omitempty"`
	Findings  []Finding         `json:"findings"`
	Commands  []Command         `json:"commands,omitempty"`

	nvmlError string
	noVerdict string // why libcufile did not judge cufile.json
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

// An Op is one row of the table. Built and Usable are nil when there is no binary to ask.
type Op struct {
	Name       string `json:"name"`
	Compatible bool   `json:"compatible"`
	Built      *bool  `json:"built"`
	Usable     *bool  `json:"usable"`
	Reason     string `json:"reason"`
	Remedy     string `json:"remedy"`
	Detail     string `json:"detail,omitempty"` // what the operation that worked did

	verdict *builder.Result
}

// fromPlan starts a report with what the builder knows.
func fromPlan(plan *builder.Plan, system machine.System) *Report {
	r := &Report{Schema: 1, System: system, CUDAHome: plan.Toolkit, Compiler: plan.Compiler, Libraries: map[string]probe.Find{}}
	for _, v := range plan.Results {
		r.Ops = append(r.Ops, Op{Name: v.Op.Name, Compatible: v.Compatible, Reason: v.Reason, Remedy: r.localRemedy(v), verdict: v})
		for _, library := range v.Libraries {
			r.Libraries[library.Name] = library.Find
		}
	}
	if err := plan.Err(); err != nil {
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
	err := encoder.Encode(r)
	return text.String(), err
}

// record takes in what the binary said of the op.
func (op *Op) record(a Answer) {
	op.Built, op.Usable, op.Detail = &a.Built, &a.Usable, a.Detail
	switch {
	case !a.Built && op.Reason == "":
		op.Reason, op.Remedy = "not built into this binary", "Run `go tool mage build`, which includes every compatible op."
		fallthrough
	case !a.Built:
		// The binary may come from a machine that lacks what this one has.
		if skip := op.verdict.Op.SkipSwitch; skip != "" && !strings.Contains(op.Remedy, skip) {
			op.Remedy = sentences(op.Remedy, "Where the building machine has no CUDA, set "+skip+"=1.")
		}
	case op.Compatible:
		// The binary has it whatever the switches say today, and a real attempt outranks the probe's warning.
		if !a.Usable && op.verdict.Selected {
			a.Remedy = sentences(op.Remedy, a.Remedy)
			if op.Reason != "" {
				a.Reason = op.Reason + "; " + a.Reason
			}
		}
		op.Reason, op.Remedy = a.Reason, a.Remedy
	case !a.Usable:
		op.Reason += "; " + a.Reason
		if !strings.Contains(op.Remedy, a.Remedy) {
			op.Remedy = sentences(op.Remedy, a.Remedy)
		}
	}
}

// referToRequired spares the reader a failure that is, word for word, that of an op which this one requires.
func (op *Op) referToRequired(questions map[string]*question) {
	own := questions[op.Name].answer.Reason
	for _, required := range op.verdict.Op.Requires {
		if q := questions[required.Name]; own != "" && q != nil && q.answer.Reason == own &&
			(op.Reason == own || strings.HasPrefix(op.Reason, "needs "+required.Name)) {
			op.Reason, op.Remedy = "needs "+required.Name+", which is not usable", "Make "+required.Name+" usable first."
		}
	}
}

// op returns the row of that name, or an empty one.
func (r *Report) op(name string) Op {
	if i := slices.IndexFunc(r.Ops, func(op Op) bool { return op.Name == name }); i >= 0 {
		return r.Ops[i]
	}
	return Op{}
}

func isTrue(b *bool) bool  { return b != nil && *b }
func isFalse(b *bool) bool { return b != nil && !*b }

func sentences(parts ...string) string {
	return strings.TrimSpace(strings.Join(slices.Compact(parts), " "))
}
