package builder

import (
	"context"
	"fmt"
	"strings"
)

// abi needs our declarations for a library to agree with its header, where that is installed.
type abi struct{ library string }

const mismatchesShown = 3

func (n abi) check(ctx context.Context, p *Plan, r *Result) error {
	outcome := p.Compiler.CheckABI(ctx, n.library)
	if !outcome.Header.Found() {
		return nil
	}
	r.headers = append(r.headers, outcome.Header.Path)
	if outcome.Trial != nil {
		r.Trials = append(r.Trials, outcome.Trial)
	}
	if all := outcome.Mismatches; len(all) > 0 {
		words := strings.Join(all[:min(len(all), mismatchesShown)], "; ")
		if len(all) > mismatchesShown {
			words += fmt.Sprintf("; and %d more", len(all)-mismatchesShown)
		}
		return remedied{
			fmt.Errorf("ABI mismatch with %s: %s", outcome.Header.Path, words),
			"Update Penstock, or point CUDA_HOME at another release of CUDA.",
		}
	}
	if outcome.Unchecked != nil && r.Reason == "" {
		r.Reason = fmt.Sprintf("ABI not checked against %s: %v", outcome.Header.Path, outcome.Unchecked)
		r.Remedy = "The op does not need the header. To have the check, install the headers of CUDA 12.2 or later."
	}
	return nil
}
