// Penstock reports what a machine can build and run, loads files into GPU or host memory, and measures
// and tunes that.
//
// Run "penstock help" for the commands. docs/command.md is the manual.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/penstock-go/penstock/internal/storage"
)

// A command is one word after "penstock".
type command struct {
	name    string
	summary string // one line, for the list of commands
	usage   string // what may follow the name
	example string
	hidden  bool

	// setup declares the flags, and returns what to run once they are parsed.
	setup func(fs *pflag.FlagSet) runFunc
}

// A runFunc does a command's work. Ctrl-C ends ctx.
type runFunc func(ctx context.Context, env *environment, args []string) error

// An environment is where a command writes, and what it has open.
type environment struct {
	stdout, stderr io.Writer
	remotes        []storage.Remote
}

func commands() []command {
	return []command{checkCommand, selftestCommand, loadCommand, inspectCommand, verifyCommand, convertCommand, pullCommand, warmCommand, benchCommand, tuneCommand, cacheCommand, completionCommand(), versionCommand, tryCommand}
}

type exitStatus int

const (
	exitOK          exitStatus = 0
	exitFailure     exitStatus = 1
	exitUsage       exitStatus = 2
	exitInterrupted exitStatus = 130
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal gets the default action, in case a driver call never returns.
	context.AfterFunc(ctx, stop)
	os.Exit(int(run(ctx, &environment{stdout: os.Stdout, stderr: os.Stderr}, os.Args[1:])))
}

func run(ctx context.Context, env *environment, args []string) exitStatus {
	if len(args) == 0 {
		fmt.Fprint(env.stderr, overview())
		return exitUsage
	}
	helpFor := "penstock"
	cmd, args, err := findCommand(args)
	if err == nil {
		helpFor += " " + cmd.name
		err = cmd.run(ctx, env, args)
	}

	var usage usageError
	switch {
	case err == nil:
		return exitOK
	case ctx.Err() != nil:
		fmt.Fprintln(env.stderr, "penstock: interrupted")
		return exitInterrupted
	case errors.As(err, &usage):
		fmt.Fprintf(env.stderr, "penstock: %s\nRun '%s --help' for usage.\n", printableLines(err.Error()), helpFor)
		return exitUsage
	default:
		fmt.Fprintf(env.stderr, "penstock: %s\n", printableLines(err.Error()))
		return exitFailure
	}
}

// findCommand returns the command that args name, and the arguments that are left for it.
func findCommand(args []string) (command, []string, error) {
	name, rest := args[0], args[1:]
	switch name {
	case "--version":
		name = versionCommand.name
	case helpCommand.name, "--help", "-h":
		if len(rest) == 0 || rest[0] == "--help" || rest[0] == "-h" {
			return helpCommand, nil, nil
		}
		return findCommand([]string{rest[0], "--help"})
	}
	for _, cmd := range commands() {
		if cmd.name == name {
			return cmd, rest, nil
		}
	}
	return command{}, nil, usageErrorf("unknown command %q", name)
}

// declare returns the command's flags, and what to run once they are parsed.
func (c command) declare() (*pflag.FlagSet, runFunc) {
	fs := pflag.NewFlagSet(c.name, pflag.ContinueOnError)
	fs.SetOutput(io.Discard)
	fs.SortFlags = false
	fs.SetNormalizeFunc(normalizeFlag)
	return fs, c.setup(fs)
}

func (c command) run(ctx context.Context, env *environment, args []string) error {
	fs, work := c.declare()
	switch err := fs.Parse(args); {
	case errors.Is(err, pflag.ErrHelp):
		return writeText(env.stdout, c.help(fs))
	case err != nil:
		return usageErrorf("%w", err)
	}
	return env.closeAddresses(ctx, work(ctx, env, fs.Args()))
}
