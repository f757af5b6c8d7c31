package tasks

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/builder"
)

// Build prints the op table, compiles the program, runs its self-test and says what it lacks.
func (p Project) Build(ctx context.Context, w io.Writer, archFlag *string) error {
	arch, err := targetArch(ctx, archFlag)
	if err != nil {
		return err
	}
	plan, err := p.stampedPlan(ctx, w, archSettings(ctx, arch)...)
	if err != nil {
		return err
	}
	if err := plan.Build(ctx, builder.Target{Package: p.Package, Output: p.Output, Flags: vcsFlags(ctx)}); err != nil {
		return err
	}
	fmt.Fprintf(w, "Built %s\n", p.Output)
	if system := targetOS(ctx); system != runtime.GOOS || arch != runtime.GOARCH {
		fmt.Fprintf(w, "It is for %s/%s, and was not run.\n", system, arch)
	} else if err := p.selfTest(ctx, w, plan); err != nil {
		return err
	}
	fmt.Fprint(w, shortcomings(p.Output, plan))
	return nil
}

func targetOS(ctx context.Context) string {
	return cmp.Or(builder.GoHost(ctx).Getenv("GOOS"), runtime.GOOS)
}

func (p Project) selfTest(ctx context.Context, w io.Writer, plan *builder.Plan) error {
	if p.SelfTest == nil {
		return nil
	}
	program, err := filepath.Abs(p.Output)
	if err != nil {
		return err
	}
	fmt.Fprintln(w)
	if err := run(w, exec.CommandContext(ctx, program, p.SelfTest(plan)...)); err != nil {
		return fmt.Errorf("%w. Run `go tool mage check` for the cause", err)
	}
	return nil
}

// Install puts the program, with the ops that are compatible here, where `go install` puts programs.
func (p Project) Install(ctx context.Context, w io.Writer) error {
	plan, err := p.stampedPlan(ctx, w)
	if err != nil {
		return err
	}
	if err := run(w, plan.Command(ctx, "install", append(vcsFlags(ctx), p.Package)...)); err != nil {
		return err
	}
	fmt.Fprint(w, "Installed ")
	if err := run(w, plan.Command(ctx, "list", append(vcsFlags(ctx), "-f", "{{.Target}}", p.Package)...)); err != nil {
		return err
	}
	fmt.Fprint(w, shortcomings(filepath.Base(p.Output), plan))
	return nil
}

// Env prints the plan as shell exports.
func (p Project) Env(ctx context.Context, w io.Writer, archFlag *string) error {
	arch, err := targetArch(ctx, archFlag)
	if err = cmp.Or(err, p.validate()); err != nil {
		return err
	}
	exports, err := p.detect(ctx, archSettings(ctx, arch)...).Exports()
	if err == nil && archFlag != nil {
		exports += "export GOARCH=" + arch + "\n"
	}
	fmt.Fprint(w, exports)
	return err
}

// shortcomings returns a build's last line, which says what the program cannot do, or nothing if it has every op.
// The table has the same facts, but nobody reads that far up in the log of an image's build.
func shortcomings(program string, plan *builder.Plan) string {
	var names, purposes, switches []string
	for _, r := range plan.Results {
		if r.Selected {
			continue
		}
		names, purposes = append(names, r.Op.Name), append(purposes, cmp.Or(r.Op.Purpose, "use "+r.Op.Name))
		// The builder names the switch only where it would help.
		if setting := r.Op.SkipSwitch + "=1"; r.Op.SkipSwitch != "" && strings.Contains(r.Remedy, setting) && !slices.Contains(switches, setting) {
			switches = append(switches, setting)
		}
	}
	if len(names) == 0 {
		return ""
	}
	line := fmt.Sprintf("\n%s was built without %s, so it cannot %s on any machine.", program, strings.Join(names, " and "), strings.Join(purposes, " or "))
	if len(switches) > 0 {
		return line + " To build for other machines, set " + strings.Join(switches, " ") + ".\n"
	}
	return line + " The table above says why.\n"
}
