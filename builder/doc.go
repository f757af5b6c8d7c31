// Package builder compiles a Go program with those of its native ops that the machine can support. It is pure Go, and
// is meant to be called from a magefile. Package targets has ready-made mage targets, and package check the report.
//
// An [Op] is a value that says what it needs. [Detect] tries those needs with the real compiler and returns a [Plan]:
// a verdict on each op, with a reason and a remedy for every no, and the tags, flags and environment for the go
// command. The plan builds with the compiler and flags that the trials used.
//
// Each op has a switch in the environment. Unset means detect, 0 means leave out, and 1 means that the build fails if
// the op is incompatible. DS_BUILD_OPS is the default for all switches.
//
// [Plan.Table] is the plan for a person, and [Plan.Exports] for a shell, a Makefile or a Dockerfile.
//
// [Plan.Build] replaces its output atomically. It may be killed at any moment, and run many times at once.
package builder
