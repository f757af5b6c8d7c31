package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/internal/tool/report"
)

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

// Check writes the compatibility report. What it finds is an error only if the flags require otherwise.
func (p Project) Check(ctx context.Context, w io.Writer, f CheckFlags) error {
	if err := p.validate(); err != nil {
		return err
	}
	off := new(false)
	o := report.Options{JSON: *cmp.Or(f.JSON, off), Verbose: *cmp.Or(f.Verbose, off), Labels: *cmp.Or(f.Labels, off), Dir: *cmp.Or(f.Dir, new(""))}
	if f.Require != nil {
		o.Require = []string{*f.Require}
	}
	if f.Dir != nil && o.Dir == "" {
		return usageError{errors.New("-dir needs a folder")}
	}
	s := report.Subject{Ops: p.Ops, Building: true, Program: p.program(ctx), Detect: func() *builder.Plan { return p.detect(ctx) }}
	if err := o.Validate(s); err != nil {
		return usageError{err}
	}
	var err error
	if s.Binary, err = filepath.Abs(p.Output); err == nil {
		err = current(p.Output)
	}
	if err != nil {
		s.NoBinary = fmt.Errorf("%w. Run `go tool mage build`", err)
	}
	return report.Check(ctx, w, s, o)
}

// program says from its imports what the binary can be asked. One that is not known to answer is never run, since it
// would do its real work.
func (p Project) program(ctx context.Context) report.Program {
	const module = "github.com/penstock-go/penstock"
	list := exec.CommandContext(ctx, "go", "list", "-e", "-deps", "-buildvcs=false", "-f", "{{.ImportPath}}", p.Package)
	output, _ := list.Output() // what is wrong with the module is for the build to say
	switch imports := strings.Fields(string(output)); {
	case slices.Contains(imports, module+"/cmd/penstock"):
		return report.Penstock
	case slices.Contains(imports, module+"/builder/check"):
		return report.WithTrials
	}
	return report.WithoutTrials
}
