package tasks

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/penstock-go/penstock/builder"
)

// GoTest runs `go test` on every package, with the plan's tags and flags, and then args. The cuda and gds
// ops are compiled in even without CUDA, since their tests run on the doubles.
func GoTest(ctx context.Context, w io.Writer, args ...string) error {
	plan := detect(ctx, builder.Ops(), "DS_SKIP_CUDA_CHECK=1")
	if err := announce(w, plan); err != nil {
		return err
	}
	if !hasVet(ctx) {
		// Go 1.26 looks for vet even when it is off, unless tools are run through another program.
		args = append(args, "-vet=off", "-toolexec=env")
	}
	return run(w, plan.Command(ctx, "test", append(args, "./...")...))
}

// hasVet is false for a toolchain that was cut down for travel, where `go test` would fail for want of it.
func hasVet(ctx context.Context) bool {
	dir, err := exec.CommandContext(ctx, "go", "env", "GOTOOLDIR").Output()
	if err == nil {
		_, err = exec.LookPath(filepath.Join(strings.TrimSpace(string(dir)), "vet"))
	}
	return err == nil
}

// Lint runs golangci-lint over all the code that compiles here, the magefile included.
func Lint(ctx context.Context, w io.Writer) error {
	if _, err := exec.LookPath("golangci-lint"); err != nil {
		return fmt.Errorf("%w. Install version 2: it is golangci-lint on conda-forge", err)
	}
	plan := detect(ctx, builder.Ops(), "DS_SKIP_CUDA_CHECK=1")
	if err := plan.Err(); err != nil {
		return err
	}
	tags := strings.Join(append(plan.Tags(), "mage"), ",")
	cmd := exec.CommandContext(ctx, "golangci-lint", "run", "-c", "ci/golangci.yml", "--build-tags", tags, "./...")
	cmd.Env = append(cmd.Environ(), plan.Env()...)
	return run(w, cmd)
}
