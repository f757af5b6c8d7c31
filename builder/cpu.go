package builder

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/probe"
)

// CPU needs a compiler that can use these features on the architecture being built for. The building machine's
// processor need not have them: [Op.CheckCPU] asks the one that runs the program.
//
// The features' flags, such as -mavx2, go to the op's later needs and to its C and C++ [Sources], and to no other code,
// so the rest of the program runs anywhere. An op that is written as cgo files names them in a #cgo CFLAGS line.
func CPU(features ...probe.CPUFeature) Need { return &cpuNeed{slices.Clone(features)} }

type cpuNeed struct{ features []probe.CPUFeature }

func (n *cpuNeed) check(ctx context.Context, p *Plan, r *Result) (err error) {
	if r.cpuFlags, err = p.host.CPUFlags(r.Op.cpuFeatures()...); err != nil {
		return remedied{err, "Do without it on this architecture."}
	}
	if t := r.keep(p.compilerFor(r).Link(ctx, emptyProgram)); !t.OK() {
		return remedied{fmt.Errorf("the compiler refuses %s: %w", strings.Join(r.cpuFlags, " "), t), "Set CC to a newer compiler."}
	}
	return nil
}

func (op *Op) cpuFeatures() (features []probe.CPUFeature) {
	for _, need := range op.Needs {
		if n, ok := need.(*cpuNeed); ok {
			features = append(features, n.features...)
		}
	}
	return features
}

// CheckCPU returns nil if the processor that runs this program has every feature in the [CPU] needs of the op, and of
// those that it requires. Call it before the op's code, which would otherwise die of an illegal instruction. The error
// matches [errors.ErrUnsupported].
func (op *Op) CheckCPU() error {
	var missing []string
	for ops, i := []*Op{op}, 0; i < len(ops); i++ {
		if ops[i] == nil || slices.Contains(ops[:i], ops[i]) {
			continue // Plan.Err reports a nil op and a cycle
		}
		ops = append(ops, ops[i].Requires...)
		for _, feature := range ops[i].cpuFeatures() {
			if !feature.Present() && !slices.Contains(missing, string(feature)) {
				missing = append(missing, string(feature))
			}
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("this processor lacks %s: %w", strings.Join(missing, ", "), errors.ErrUnsupported)
	}
	return nil
}
