package tasks

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/builder"
)

// Penstock is the project of this repository.
var Penstock = Project{
	Ops:      builder.Ops(),
	Package:  "./cmd/penstock",
	Output:   "bin/penstock",
	SelfTest: selfTestArguments,
	TestEnv:  []string{"DS_SKIP_CUDA_CHECK=1"}, // the tests of cuda and gds run on the doubles
	Adjust:   suitNVML,
}

// selfTestArguments asks for the host if cuda is left out, since that binary refuses to pass over a driver in silence.
func selfTestArguments(plan *builder.Plan) []string {
	if slices.ContainsFunc(plan.Results, func(r *builder.Result) bool { return r.Op == &builder.CUDA && r.Selected }) {
		return []string{"selftest"}
	}
	return []string{"selftest", "--device", "host"}
}

var bindNow = regexp.MustCompile(`-z[, ]*now\b`)

// suitNVML allows for go-nvml, which needs glibc's loader and leaves its functions to be bound at first use.
func suitNVML(ctx context.Context, plan *builder.Plan) {
	c := &plan.Compiler
	if !c.Link(ctx, "#define _GNU_SOURCE\n#include <dlfcn.h>\nint main(void) { return RTLD_DEEPBIND; }\n").OK() {
		plan.ExtraTags = append(plan.ExtraTags, "nonvml")
	}
	// With -z now, which conda's compilers put in LDFLAGS, the command would not start on a machine without NVML.
	if bindNow.MatchString(strings.Join(c.LDFlags, " ")) {
		c.LDFlags = append(c.LDFlags, "-Wl,-z,lazy")
	}
}

// Lint runs golangci-lint over all the code that compiles here, the magefile included.
func Lint(ctx context.Context, w io.Writer) error {
	if _, err := exec.LookPath("golangci-lint"); err != nil {
		return fmt.Errorf("%w. Install version 2: it is golangci-lint on conda-forge", err)
	}
	plan := Penstock.detect(ctx, Penstock.TestEnv...)
	if err := plan.Err(); err != nil {
		return err
	}
	tags := strings.Join(append(plan.Tags(), "mage"), ",")
	cmd := exec.CommandContext(ctx, "golangci-lint", "run", "-c", "ci/golangci.yml", "--build-tags", tags, "./...")
	cmd.Env = append(cmd.Environ(), plan.Env()...)
	return run(w, cmd)
}

// Clean removes what Build and Dist made.
func Clean() error { return errors.Join(os.RemoveAll("bin"), os.RemoveAll("dist")) }
