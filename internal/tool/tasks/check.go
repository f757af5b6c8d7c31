// Package tasks does the work of the magefile's targets, in the root of the repository.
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
	"path/filepath"
	"regexp"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/internal/tool/report"
)

const (
	mainPackage = "./cmd/penstock"
	binary      = "bin/penstock"
)

var bindNow = regexp.MustCompile(`-z[, ]*now\b`)

// detect plans a build of ops here, with settings on top of the user's.
func detect(ctx context.Context, ops []*builder.Op, settings ...string) *builder.Plan {
	host := builder.GoHost(ctx)
	host.Env = append(host.Env, settings...)
	// The command binds NVML's functions at first use. With -z now, which conda's compilers put in LDFLAGS, it would
	// not start on a machine without NVML.
	if own := host.Getenv("CGO_LDFLAGS"); bindNow.MatchString(host.Getenv("LDFLAGS") + " " + own) {
		host.Env = append(host.Env, "CGO_LDFLAGS="+own+" -Wl,-z,lazy")
	}
	plan := builder.Detect(ctx, host, ops...)
	// Confirming takes seconds, and can only find something if the user has changed how C is compiled.
	if c := plan.Compiler; c.Source == "CC" || len(c.CFlags)+len(c.LDFlags) > 0 {
		plan.Confirm(ctx, ".")
	}
	return plan
}

// CheckFlags are those of `penstock check`, as mage gives them: nil if they were not typed.
type CheckFlags struct {
	JSON, Verbose, Labels *bool
	Dir, Require          *string
}

// Or returns f, with the flags that only other has.
func (f CheckFlags) Or(other CheckFlags) CheckFlags {
	return CheckFlags{
		cmp.Or(f.JSON, other.JSON), cmp.Or(f.Verbose, other.Verbose), cmp.Or(f.Labels, other.Labels),
		cmp.Or(f.Dir, other.Dir), cmp.Or(f.Require, other.Require),
	}
}

// A usageError has mage exit as the command does.
type usageError struct{ error }

func (usageError) ExitStatus() int { return 2 }

// Check writes the compatibility report. What it finds is an error only if the flags require otherwise.
func Check(ctx context.Context, w io.Writer, f CheckFlags) error {
	off := new(false)
	o := report.Options{JSON: *cmp.Or(f.JSON, off), Verbose: *cmp.Or(f.Verbose, off), Labels: *cmp.Or(f.Labels, off), Dir: *cmp.Or(f.Dir, new(""))}
	if f.Require != nil {
		o.Require = []string{*f.Require}
	}
	if f.Dir != nil && o.Dir == "" {
		return usageError{errors.New("-dir needs a folder")}
	}
	if err := o.Validate(); err != nil {
		return usageError{err}
	}
	s := report.Subject{Ops: builder.Ops(), Detect: func() *builder.Plan { return detect(ctx, builder.Ops()) }}
	var err error
	if s.Binary, err = filepath.Abs(binary); err == nil {
		err = current(".", binary)
	}
	if err != nil {
		s.NoBinary = fmt.Errorf("%w. Run `go tool mage build`", err)
	}
	return report.Check(ctx, w, s, o)
}
