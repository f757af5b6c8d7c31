//go:build mage

// Penstock's build: `go tool mage build` compiles what this machine supports. See docs/building.md.
package main

import (
	"context"
	"os"

	//mage:import
	"github.com/penstock-go/penstock/builder/targets"
	"github.com/penstock-go/penstock/internal/tool/tasks"
)

func init() { targets.Configure(targets.Project(tasks.Penstock)) }

// Bench runs the benchmarks, with the ops that are compatible here.
func Bench(ctx context.Context) error {
	return tasks.Penstock.GoTest(ctx, os.Stdout, "-run=^$", "-bench=.")
}

// Lint runs golangci-lint, which must be on PATH.
func Lint(ctx context.Context) error { return tasks.Lint(ctx, os.Stdout) }

// Install puts penstock, with the compatible ops, in GOBIN.
func Install(ctx context.Context) error { return tasks.Penstock.Install(ctx, os.Stdout) }

// Dist builds archives for other machines into dist/: with every op, for glibc 2.28, on amd64 and arm64.
func Dist(ctx context.Context,
	arch *string, // build only for this architecture
) error {
	return tasks.Dist(ctx, os.Stdout, arch)
}

// Wheel builds the Python package into dist/. It needs Python with pip.
func Wheel(ctx context.Context) error { return tasks.Wheel(ctx, os.Stdout) }

// Clean removes bin/ and dist/.
func Clean() error { return tasks.Clean() }
