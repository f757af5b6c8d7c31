package targets

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/internal/tool/tasks"
)

// A Project is a program with ops. The first three fields are required.
type Project struct {
	Ops     []*builder.Op
	Package string // the main package, such as "./cmd/server"
	Output  string // the binary, such as "bin/server"

	// SelfTest returns the arguments with which build runs the new binary. If that run fails, so does the build.
	SelfTest func(*builder.Plan) []string
	// TestEnv holds NAME=value settings, such as switches, for the plan of the test target.
	TestEnv []string
	// Adjust may change each plan before it is used, as by adding tags or linker flags.
	Adjust func(context.Context, *builder.Plan)
}

var (
	project    tasks.Project
	checkFlags tasks.CheckFlags
)

// Configure says what the targets work on. Call it from the magefile's init function.
func Configure(p Project) { project = tasks.Project(p) }

// Build compiles the program with the ops that are compatible here, and says which it left out.
func Build(ctx context.Context,
	arch *string, // build for another architecture: amd64 or arm64
) error {
	return project.Build(ctx, os.Stdout, arch)
}

// Check reports which ops are compatible, built and usable here, and what to do about each that is not.
func Check(ctx context.Context,
	json *bool, // print JSON
	verbose *bool, // add every command that was run, and its output
	dir *string, // also examine this folder, with a real read (Penstock's command only)
	require *string, // fail unless these are usable, with commas
	labels *bool, // print a Node Feature Discovery feature file
) error {
	// Mage reads "check compatibility" as two targets. The second prints, so that it gets the flags from either place.
	checkFlags = tasks.CheckFlags{JSON: json, Verbose: verbose, Dir: dir, Require: require, Labels: labels}
	if slices.ContainsFunc(os.Args, func(arg string) bool { return strings.EqualFold(arg, "compatibility") }) {
		return nil
	}
	return project.Check(ctx, os.Stdout, checkFlags)
}

// Compatibility is the same report, so that "mage check compatibility" works.
func Compatibility(ctx context.Context,
	json *bool, // print JSON
	verbose *bool, // add every command that was run, and its output
	dir *string, // also examine this folder, with a real read (Penstock's command only)
	require *string, // fail unless these are usable, with commas
	labels *bool, // print a Node Feature Discovery feature file
) error {
	return project.Check(ctx, os.Stdout, tasks.CheckFlags{JSON: json, Verbose: verbose, Dir: dir, Require: require, Labels: labels}.Or(checkFlags))
}

// Test runs the module's tests with the ops that are compatible here.
func Test(ctx context.Context) error { return project.GoTest(ctx, os.Stdout) }

// Env prints shell exports, after which a plain go build has the compatible ops.
func Env(ctx context.Context,
	arch *string, // build for another architecture: amd64 or arm64
) error {
	return project.Env(ctx, os.Stdout, arch)
}
