package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/pflag"
)

var versionCommand = command{
	name:    "version",
	summary: "Print the version of this binary",
	example: "penstock version",
	setup:   func(*pflag.FlagSet) runFunc { return printVersion },
}

func printVersion(_ context.Context, env *environment, args []string) error {
	if err := refuseArguments(args); err != nil {
		return err
	}
	return writeText(env.stdout, versionLine()+"\n")
}

func versionLine() string {
	release := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		release = info.Main.Version
	}
	return fmt.Sprintf("penstock %s %s %s/%s", release, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
