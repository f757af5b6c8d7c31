package check

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/internal/base/nilctx"
	"github.com/penstock-go/penstock/internal/tool/report"
)

// A Trial uses an op for real and verifies the result. It runs in a process of its own, in an empty folder, and has
// 20 seconds. In its error, whatever follows the first sentence is shown as the remedy.
type Trial func(ctx context.Context) error

// Run writes the report on ops. Args are the arguments that follow "check":
//
//	-json           print JSON
//	-labels         print a Node Feature Discovery feature file
//	-verbose        add every command that was run, and its output
//	-require LIST   return an error unless these ops, with commas between them, are usable
//
// Trials are keyed by the ops' names. An op without one is not known to be usable.
func Run(ctx context.Context, w io.Writer, args []string, ops []*builder.Op, trials map[string]Trial) error {
	ctx = nilctx.Replace(ctx)
	var o report.Options
	flags := flag.NewFlagSet(report.OwnCommand, flag.ContinueOnError)
	flags.SetOutput(w)
	flags.BoolVar(&o.JSON, "json", false, "print JSON")
	flags.BoolVar(&o.Labels, "labels", false, "print a Node Feature Discovery feature file")
	flags.BoolVar(&o.Verbose, "verbose", false, "add every command that was run, and its output")
	flags.Func("require", "fail unless the ops in this `list`, with commas, are usable", func(list string) error {
		o.Require = append(o.Require, list)
		return nil
	})
	tried := flags.String(report.TryCommand, "", "run the trial of one `op`, as the report does")
	if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		return nil
	} else if err != nil {
		return fmt.Errorf("check: %w", err)
	} else if flags.NArg() > 0 {
		return fmt.Errorf("check: unexpected argument %q", flags.Arg(0))
	}
	for name := range trials {
		if !slices.ContainsFunc(ops, func(op *builder.Op) bool { return op != nil && op.Name == name }) {
			return fmt.Errorf("check: there is a trial for %q, which is not among the ops", name)
		}
	}
	if *tried != "" {
		trial := trials[*tried]
		return report.Trial{
			Built:  trial != nil,
			Run:    func(ctx context.Context, _ *report.Answer) error { return trial(ctx) },
			Remedy: "Check that the op's library is installed and works on this machine.",
		}.Serve(ctx, w)
	}
	s := report.Subject{Ops: ops, Program: report.WithTrials}
	if err := o.Validate(s); err != nil {
		return fmt.Errorf("check: %w", err)
	}
	s.Binary, s.NoBinary = os.Executable()
	return report.Check(ctx, w, s, o)
}
