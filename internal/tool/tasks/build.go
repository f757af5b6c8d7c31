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

// Build prints the op table, compiles bin/penstock and runs its self-test.
func Build(ctx context.Context, w io.Writer) error {
	plan := detect(ctx, builder.Ops())
	if err := announce(w, plan); err != nil {
		return err
	}
	sources, err := stamp(".")
	if err != nil {
		return err
	}
	// -trimpath, were it in GOFLAGS, would keep the stamp out of the build information.
	flags := append(vcsFlags(ctx), "-trimpath=false")
	target := builder.Target{Package: mainPackage, Output: binary, Flags: flags, LDFlags: []string{"-X", sources}}
	if err := plan.Build(ctx, target); err != nil {
		return err
	}
	fmt.Fprintf(w, "Built %s\n\n", binary)
	if platform(ctx) != runtime.GOOS+"-"+runtime.GOARCH {
		fmt.Fprintln(w, "It is for another platform: run `penstock selftest` there.")
		return nil
	}
	if err := run(w, exec.CommandContext(ctx, "./"+binary, "selftest")); err != nil {
		return fmt.Errorf("%w. Run `%s check` for the cause", err, binary)
	}
	return nil
}

// Install puts penstock, with the ops that are compatible here, where `go install` puts programs.
func Install(ctx context.Context, w io.Writer) error {
	plan := detect(ctx, builder.Ops())
	if err := announce(w, plan); err != nil {
		return err
	}
	if err := run(w, plan.Command(ctx, "install", append(vcsFlags(ctx), mainPackage)...)); err != nil {
		return err
	}
	fmt.Fprint(w, "Installed ")
	return run(w, plan.Command(ctx, "list", append(vcsFlags(ctx), "-f", "{{.Target}}", mainPackage)...))
}

// Clean removes what Build and Dist made.
func Clean() error { return errors.Join(os.RemoveAll("bin"), os.RemoveAll("dist")) }

// announce prints the plan, and returns why it cannot be carried out.
func announce(w io.Writer, plan *builder.Plan) error {
	fmt.Fprintln(w, plan.Table())
	return plan.Err()
}

func platform(ctx context.Context) string {
	host := builder.GoHost(ctx)
	return cmp.Or(host.Getenv("GOOS"), runtime.GOOS) + "-" + cmp.Or(host.Getenv("GOARCH"), runtime.GOARCH)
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
		return fmt.Errorf("%s %s: %w", cmd.Args[0], cmd.Args[1], err)
	}
	return nil
}
