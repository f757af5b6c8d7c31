package tasks

import (
	"context"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
)

// GoTest runs `go test` on every package, with the plan's tags and flags, and then args.
func (p Project) GoTest(ctx context.Context, w io.Writer, args ...string) error {
	plan, err := p.announce(ctx, w, p.TestEnv...)
	if err != nil {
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
