package report

import (
	"cmp"
	"context"
	"fmt"

	"github.com/penstock-go/penstock/builder"
)

// gatherOwn reports on a program of the user's. Its build tags say what is built, and its trials what is usable.
func gatherOwn(ctx context.Context, s Subject, o Options) (*Report, error) {
	plan := s.Detect()
	r := fromPlan(plan, s)
	var origin Origin
	if s.NoBinary == nil {
		origin, s.NoBinary = ReadOrigin(s.Binary)
	}
	var asked []*question
	if s.NoBinary != nil {
		r.Notes = append(r.Notes, fmt.Sprintf("Built and usable are unknown: %v.", s.NoBinary))
	} else {
		asked = r.tryOwn(ctx, s, origin)
	}
	if o.Verbose {
		r.recordCommands(plan, asked)
	}
	return r, ctx.Err()
}

// tryOwn fills in the rows, and returns the questions that it put to the binary.
func (r *Report) tryOwn(ctx context.Context, s Subject, origin Origin) (asked []*question) {
	questions := map[string]*question{}
	for _, op := range r.Ops {
		q := &question{args: []string{OwnCommand, "-" + TryCommand, op.Name}}
		questions[op.Name] = q
		if isFalse(origin.has(op.verdict.Op)) {
			continue
		}
		if err := op.verdict.Op.CheckCPU(); err != nil {
			q.answer = Answer{Built: true, Reason: err.Error(), Remedy: "Run it on a processor that has them, or do without this op."}
		} else if s.Program == WithTrials {
			asked = append(asked, q)
		}
	}
	askAll(ctx, s.Binary, cmp.Or(s.Deadline, Deadline), asked)
	for i := range r.Ops {
		op := &r.Ops[i]
		if q, built := questions[op.Name], origin.has(op.verdict.Op); q.err == nil && !q.answer.Built && !isFalse(built) {
			op.recordUntried(built, s.Building)
			delete(questions, op.Name)
		}
	}
	r.recordOps(s, origin, questions)
	return asked
}

func (op *Op) recordUntried(built *bool, building bool) {
	op.Built, op.Detail = built, "the program has no trial for it"
	if !building {
		op.Reason, op.Remedy = "", ""
	}
}

// usesCUDA reports whether the toolkit is worth a row.
func usesCUDA(plan *builder.Plan) bool {
	for _, v := range plan.Results {
		if v.Op.Name == builder.CUDA.Name || v.Op.Sources != nil && plan.Toolkit.Found() {
			return true
		}
	}
	return false
}
