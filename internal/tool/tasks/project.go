// Package tasks does the work of the mage targets, in the root of a module: those of package builder/targets for any
// program, and those that only Penstock has.
//
// Mage compiles it on machines with no working C compiler, so it must not import a package that uses cgo, such as
// net or os/user.
package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"

	"github.com/penstock-go/penstock/builder"
)

// A Project is a program with ops. Package builder/targets documents the fields.
type Project struct {
	Ops      []*builder.Op
	Package  string
	Output   string
	SelfTest func(*builder.Plan) []string
	TestEnv  []string
	Adjust   func(context.Context, *builder.Plan)
}

func (p Project) validate() error {
	if len(p.Ops) == 0 || p.Package == "" || p.Output == "" {
		return errors.New("the magefile must call targets.Configure in its init function, with Ops, Package and Output")
	}
	return nil
}

// plan plans a build here, with settings on top of the user's.
func (p Project) plan(ctx context.Context, settings ...string) *builder.Plan {
	host := builder.GoHost(ctx)
	host.Env = append(host.Env, settings...)
	plan := builder.Detect(ctx, host, p.Ops...)
	if p.Adjust != nil {
		p.Adjust(ctx, plan)
	}
	return plan
}

// detect is plan, confirmed by compiling the ops' own packages.
func (p Project) detect(ctx context.Context, settings ...string) *builder.Plan {
	plan := p.plan(ctx, settings...)
	// Confirming takes seconds, and can only find something if the user has changed how C is compiled.
	if c := plan.Compiler; c.Source == "CC" || len(c.CFlags)+len(c.LDFlags) > 0 {
		plan.Confirm(ctx, ".")
	}
	return plan
}

// announce makes and prints a plan, and returns why it cannot be carried out.
func (p Project) announce(ctx context.Context, w io.Writer, settings ...string) (*builder.Plan, error) {
	if err := p.validate(); err != nil {
		return nil, err
	}
	plan := p.detect(ctx, settings...)
	fmt.Fprintln(w, plan.Table())
	return plan, plan.Err()
}

// processors gives, for each architecture that Penstock supports, its name in the names of compilers.
var processors = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}

// targetArch returns the architecture that the flag -arch, or else the environment, asks for. The flag exists because
// with GOARCH set, `go tool mage` would compile mage itself for that architecture.
func targetArch(ctx context.Context, flag *string) (string, error) {
	if flag == nil {
		return cmp.Or(builder.GoHost(ctx).Getenv("GOARCH"), runtime.GOARCH), nil
	}
	if processors[*flag] == "" {
		return "", usageError{fmt.Errorf("-arch=%s is neither amd64 nor arm64", *flag)}
	}
	return *flag, nil
}

// archSettings returns the settings of a build for arch. Unless CC is set, it takes the distribution's cross compiler.
func archSettings(ctx context.Context, arch string) []string {
	settings := []string{"GOARCH=" + arch}
	if cross, err := exec.LookPath(processors[arch] + "-linux-gnu-gcc"); err == nil && arch != runtime.GOARCH && builder.GoHost(ctx).Getenv("CC") == "" {
		settings = append(settings, "CC="+cross)
	}
	return settings
}

// vcsFlags keeps a checkout that git will not read, such as one owned by another user, from failing the build.
func vcsFlags(ctx context.Context) []string {
	if exec.CommandContext(ctx, "git", "rev-parse", "HEAD").Run() != nil {
		return []string{"-buildvcs=false"}
	}
	return nil
}

func run(w io.Writer, cmd *exec.Cmd) error {
	cmd.Stdout, cmd.Stderr = w, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s %s: %w", cmd.Args[0], cmd.Args[min(1, len(cmd.Args)-1)], err)
	}
	return nil
}

// A usageError has mage exit as the command does.
type usageError struct{ error }

func (usageError) ExitStatus() int { return 2 }
