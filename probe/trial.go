package probe

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/penstock-go/penstock/internal/base/child"
)

const (
	compileDeadline = time.Minute
	runDeadline     = 10 * time.Second
)

// A Trial records one attempt to build or run a program. One that failed is also an error.
type Trial struct {
	Command []string // the last command that was run
	Output  string   // all that it printed
	Err     error    // nil if it succeeded
}

// OK reports whether the attempt succeeded.
func (t *Trial) OK() bool { return t.Err == nil }

var complaint = regexp.MustCompile(`(?im)^.*(error|undefined|cannot|not recognized|not found).*$`)

// Error gives the most telling line of the output.
func (t *Trial) Error() string {
	if t.OK() {
		return "succeeded"
	}
	line := complaint.FindString(t.Output)
	if line == "" || strings.HasPrefix(line, "collect2:") { // which only says that the linker failed
		line, _, _ = strings.Cut(strings.TrimSpace(t.Output), "\n")
	}
	if line == "" || errors.Is(t.Err, child.ErrDeadline) {
		return t.Err.Error()
	}
	return strings.TrimSpace(line)
}

func (t *Trial) Unwrap() error { return t.Err }

// Link compiles a C program and links it, with args after the user's flags. It does not run it.
func (c Compiler) Link(ctx context.Context, source string, args ...string) *Trial {
	if len(c.Command) == 0 {
		return &Trial{Err: errors.New("no C compiler")}
	}
	return c.attempt(ctx, source, c.linkCommand(args))
}

func (c Compiler) linkCommand(args []string) []string {
	// With -w, a user's -Werror cannot turn a remark on our test program into a missing library.
	return slices.Concat(c.Command, c.CFlags, []string{"-w", "probe.c", "-o", "probe"}, c.LDFlags, args)
}

// attempt runs commands in a scratch folder that holds source as probe.c, until one fails.
func (c Compiler) attempt(ctx context.Context, source string, commands ...[]string) *Trial {
	dir, err := os.MkdirTemp("", "penstock-probe-")
	if err != nil {
		return &Trial{Err: err}
	}
	defer func() { _ = os.RemoveAll(dir) }()
	t := &Trial{Err: os.WriteFile(filepath.Join(dir, "probe.c"), []byte(source), 0o600)}
	for i, command := range commands {
		if !t.OK() {
			break
		}
		// The output is searched for English words.
		job := child.Job{Args: command, Env: append(c.host.Environ(), "LC_ALL=C"), Dir: dir, Deadline: compileDeadline}
		if i > 0 {
			job.Deadline = runDeadline
		}
		t.Command = command
		t.Output, t.Err = job.Run(ctx)
	}
	return t
}
