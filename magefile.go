//go:build mage

// Penstock's build: `go tool mage build` compiles what this machine supports. See docs/building.md.
package main

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/tool/tasks"
)

// Check reports which ops are compatible, built and usable here, and what to do about each that is not.
func Check(ctx context.Context,
	json *bool, // print JSON
	verbose *bool, // add every command that was run, and its output
	dir *string, // also examine this folder, with a real read
	require *string, // fail unless these are usable: ops or gds-direct, with commas
	labels *bool, // print a Node Feature Discovery feature file
) error {
	// Mage reads "check compatibility" as two targets. The second prints, so that it gets the flags from either place.
	checkFlags = tasks.CheckFlags{JSON: json, Verbose: verbose, Dir: dir, Require: require, Labels: labels}
	if slices.ContainsFunc(os.Args, func(arg string) bool { return strings.EqualFold(arg, "compatibility") }) {
		return nil
	}
	return tasks.Check(ctx, os.Stdout, checkFlags)
}

var checkFlags tasks.CheckFlags

// Compatibility is the same report, so that "mage check compatibility" works.
func Compatibility(ctx context.Context,
	json *bool, // print JSON
	verbose *bool, // add every command that was run, and its output
	dir *string, // also examine this folder, with a real read
	require *string, // fail unless these are usable: ops or gds-direct, with commas
	labels *bool, // print a Node Feature Discovery feature file
) error {
	return tasks.Check(ctx, os.Stdout, tasks.CheckFlags{JSON: json, Verbose: verbose, Dir: dir, Require: require, Labels: labels}.Or(checkFlags))
}

// Build compiles the compatible ops into bin/penstock and runs its self-test.
func Build(ctx context.Context) error { return tasks.Build(ctx, os.Stdout) }

// Test runs the tests. Those of the GPU code run on stand-ins for CUDA, so they need none.
func Test(ctx context.Context) error { return tasks.GoTest(ctx, os.Stdout) }

// Bench runs the benchmarks, with the ops that are compatible here.
func Bench(ctx context.Context) error { return tasks.GoTest(ctx, os.Stdout, "-run=^$", "-bench=.") }

// Lint runs golangci-lint, which must be on PATH.
func Lint(ctx context.Context) error { return tasks.Lint(ctx, os.Stdout) }

// Install puts penstock, with the compatible ops, in GOBIN.
func Install(ctx context.Context) error { return tasks.Install(ctx, os.Stdout) }

// Dist builds a binary for other machines into dist/: with cuda and gds, without io_uring.
func Dist(ctx context.Context) error { return tasks.Dist(ctx, os.Stdout) }

// Clean removes bin/ and dist/.
func Clean() error { return tasks.Clean() }
