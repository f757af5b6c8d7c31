package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
)

// completionCommand is a function, since its work refers to the list of commands that it is in.
func completionCommand() command {
	return command{
		name:    "completion",
		summary: "Print a script that completes commands and flags in bash, zsh or fish",
		usage:   "bash|zsh|fish",
		example: "source <(penstock completion bash)\npenstock completion fish > ~/.config/fish/completions/penstock.fish",
		setup: func(*pflag.FlagSet) runFunc {
			return func(_ context.Context, env *environment, args []string) error {
				switch strings.Join(args, " ") {
				case "bash":
					return writeText(env.stdout, bashCompletion())
				case "zsh":
					return writeText(env.stdout, "(( $+functions[compdef] )) || { autoload -U compinit && compinit }\n"+
						"autoload -U +X bashcompinit && bashcompinit\n"+bashCompletion())
				case "fish":
					return writeText(env.stdout, fishCompletion())
				}
				return usageErrorf("name one shell: bash, zsh or fish")
			}
		},
	}
}

// wordsAfter has what may follow a flag or a command, where that is not a file.
var wordsAfter = map[string]string{
	"--dtype":  "F32 F16 BF16",
	"--device": "host 0", "--mode": "auto direct cufile staged", "--verify": "auto all none",
	"--engine": "auto threads kernel-aio io_uring", "--cache": "auto direct buffered", "completion": "bash zsh fish",
}

// eachListed visits the commands that users see, each with its flags.
func eachListed(visit func(cmd command, flags []*pflag.Flag)) {
	for _, cmd := range commands() {
		var flags []*pflag.Flag
		fs, _ := cmd.declare()
		fs.VisitAll(func(f *pflag.Flag) { flags = append(flags, f) })
		if !cmd.hidden {
			visit(cmd, flags)
		}
	}
}

// bashCompletion offers file names wherever it has no words of its own.
func bashCompletion() string {
	var names []string
	var cases strings.Builder
	eachListed(func(cmd command, flags []*pflag.Flag) {
		names = append(names, cmd.name)
		if words := wordsAfter[cmd.name]; words != "" {
			fmt.Fprintf(&cases, "    %s,%[1]s,*) words='%s' ;;\n", cmd.name, words)
		}
		all := "--help"
		for _, f := range flags {
			all += " --" + f.Name
			if words := wordsAfter["--"+f.Name]; words != "" {
				fmt.Fprintf(&cases, "    %s,--%s,*) words='%s' ;;\n", cmd.name, f.Name, words)
			}
		}
		fmt.Fprintf(&cases, "    %s,*,-*) words='%s' ;;\n", cmd.name, all)
	})
	return fmt.Sprintf(`_penstock() {
  local typed=${COMP_WORDS[COMP_CWORD]} command=${COMP_WORDS[1]} words=
  ((COMP_CWORD > 1)) || command=help
  case $command,${COMP_WORDS[COMP_CWORD-1]},$typed in
    help,*) words='%s' ;;
%s  esac
  COMPREPLY=($(compgen -W "$words" -- "$typed"))
}
complete -o default -F _penstock penstock
`, strings.Join(names, " "), &cases)
}

func fishCompletion() string {
	var b strings.Builder
	quote := strings.NewReplacer(`\`, `\\`, "'", `\'`, "`", "").Replace
	eachListed(func(cmd command, flags []*pflag.Flag) {
		fmt.Fprintf(&b, "complete -c penstock -n __fish_use_subcommand -f -a %s -d '%s'\n", cmd.name, quote(cmd.summary))
		within := fmt.Sprintf("complete -c penstock -n '__fish_seen_subcommand_from %s'", cmd.name)
		if words := wordsAfter[cmd.name]; words != "" {
			fmt.Fprintf(&b, "%s -f -a '%s'\n", within, words)
		}
		for _, f := range flags {
			var value string
			if words := wordsAfter["--"+f.Name]; words != "" {
				value = " -x -a '" + words + "'"
			} else if f.NoOptDefVal == "" {
				value = " -r"
			}
			fmt.Fprintf(&b, "%s -l %s%s -d '%s'\n", within, f.Name, value, quote(f.Usage))
		}
	})
	return b.String()
}
