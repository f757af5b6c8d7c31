package report

import (
	"fmt"
	"slices"

	"github.com/penstock-go/penstock/builder"
)

// An Op is one row of the table. Built and Usable are nil when they are not known.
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

// op returns the row of that name, or an empty one.
func (r *Report) op(name string) Op {
	if i := slices.IndexFunc(r.Ops, func(op Op) bool { return op.Name == name }); i >= 0 {
		return r.Ops[i]
	}
	return Op{}
}

// recordOps takes in the answers to the questions, which are keyed by the ops' names.
func (r *Report) recordOps(s Subject, origin Origin, questions map[string]*question) {
	var failure error
	for i := range r.Ops {
		op := &r.Ops[i]
		if q := questions[op.Name]; q != nil && q.err == nil {
			r.record(op, q.answer, s.Building, origin)
			op.referToRequired(questions)
		} else if q != nil {
			failure = q.err
		}
	}
	if failure != nil {
		r.Notes = append(r.Notes, fmt.Sprintf("%s could not be asked: %v", s.Binary, failure))
	} else if !s.Building && slices.ContainsFunc(r.Ops, func(op Op) bool { return !op.Compatible && isTrue(op.Usable) }) {
		r.Notes = append(r.Notes, "Compatible means that an op could be built on this machine. One that is usable needs nothing more.")
	}
}

// record takes in what the binary said of the op. The builder's reason and remedy are about this machine's next build,
// so they stay only for someone who is building, and only where the binary has nothing better to say.
func (r *Report) record(op *Op, a Answer, building bool, origin Origin) {
	op.Built, op.Usable, op.Detail = &a.Built, &a.Usable, a.Detail
	var unbuildable string
	if building && !op.verdict.Selected && !op.Compatible {
		unbuildable = "it cannot be built here: " + op.Reason
	}
	switch {
	case !a.Built && building && !op.verdict.Selected:
	case !a.Built:
		op.Reason, op.Remedy = "not built into this binary", origin.remedy(op.verdict.Op)
	case a.Usable:
		op.Reason, op.Remedy = unbuildable, ""
	default:
		op.Reason, op.Remedy = a.Reason, r.answerRemedy(a)
		if unbuildable != "" {
			op.Reason += "; " + unbuildable
		}
	}
}

// referToRequired spares the reader a failure that is that of an op which this one requires.
func (op *Op) referToRequired(questions map[string]*question) {
	own := questions[op.Name].answer
	for _, required := range op.verdict.Op.Requires {
		if required == nil || questions[required.Name] == nil {
			continue
		}
		if q := questions[required.Name]; q.err == nil && !own.Usable && !q.answer.Usable &&
			q.answer.Built == own.Built && q.answer.Reason == own.Reason {
			op.Reason, op.Remedy = "needs "+required.Name+", which is not usable", "Make "+required.Name+" usable first."
		}
	}
}
