package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
)

// A usageError is a mistake on the command line, as opposed to a failure of the work.
type usageError struct{ error }

func usageErrorf(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

func refuseArguments(args []string) error {
	if len(args) > 0 {
		return usageErrorf("unexpected argument %q", shown(args[0]))
	}
	return nil
}

var helpCommand = command{
	name: "help",
	setup: func(*pflag.FlagSet) runFunc {
		return func(_ context.Context, env *environment, _ []string) error {
			return writeText(env.stdout, overview())
		}
	},
}

func overview() string {
	var b strings.Builder
	b.WriteString("Penstock moves files into GPU memory, and reports what this machine can do.\n\n")
	b.WriteString("Usage:\n  penstock COMMAND [flags]\n\nCommands:\n")
	for _, cmd := range commands() {
		if !cmd.hidden {
			fmt.Fprintf(&b, "  %-10s %s\n", cmd.name, cmd.summary)
		}
	}
	b.WriteString("\nRun 'penstock COMMAND --help' for its flags and an example.\n")
	return b.String()
}

func (c command) help(fs *pflag.FlagSet) string {
	const width = 100
	text := fmt.Sprintf("%s\n\nUsage:\n  %s\n", c.summary, strings.TrimSpace("penstock "+c.name+" "+c.usage))
	if fs.HasAvailableFlags() {
		text += "\nFlags:\n" + fs.FlagUsagesWrapped(width)
	}
	if c.example != "" {
		text += "\nExample:\n  " + strings.ReplaceAll(c.example, "\n", "\n  ") + "\n"
	}
	return text
}
