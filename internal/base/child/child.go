// Package child runs programs that cannot be trusted to end: compilers, and anything that loads a vendor library.
package child

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/penstock-go/penstock/internal/base/nilctx"
)

// ErrDeadline is what Run's error matches when the program had to be killed.
var ErrDeadline = errors.New("did not finish")

// A Job is one run of a program.
type Job struct {
	Args     []string
	Env      []string // nil means this process's
	Dir      string   // a scratch folder: the working directory, and where the output is kept
	Deadline time.Duration
}

// Run returns what the program wrote to stdout and stderr, however it ended.
func (j Job) Run(ctx context.Context) (string, error) {
	ctx = nilctx.Replace(ctx)
	// A file, because a pipe stays open for as long as any grandchild lives.
	log, err := os.CreateTemp(j.Dir, "output")
	if err != nil {
		return "", err
	}
	defer func() { _ = log.Close() }()
	ctx, cancel := context.WithTimeoutCause(ctx, j.Deadline, fmt.Errorf("%w in %v and was killed", ErrDeadline, j.Deadline))
	defer cancel()
	cmd := exec.CommandContext(ctx, j.Args[0], j.Args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = j.Dir, anchored(j.Env), log, log
	if err := cmd.Start(); err != nil {
		return "", err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	select {
	case err = <-ended:
	case <-ctx.Done():
		// A process stuck inside a driver survives SIGKILL, and must not hold up the caller.
		select {
		case err = <-ended:
		case <-time.After(time.Second):
			err = ctx.Err()
		}
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	output, readErr := os.ReadFile(log.Name())
	return string(output), errors.Join(err, readErr)
}

var pathVariables = []string{
	"PENSTOCK_CUDA_LIBRARY", "PENSTOCK_CUFILE_LIBRARY", "CUFILE_ENV_PATH_JSON", "CUDA_HOME", "CUDA_PATH",
	"LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "C_INCLUDE_PATH", "TMPDIR",
}

// anchored makes relative paths in the environment absolute, as the child starts in another folder.
func anchored(env []string) []string {
	if env == nil {
		env = os.Environ()
	}
	env = slices.Clone(env)
	for i, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		if !slices.Contains(pathVariables, name) {
			continue
		}
		paths := filepath.SplitList(value)
		for k, path := range paths {
			// What does not exist may be a bare library name, or a mistake to be reported as it was typed.
			if _, err := os.Stat(path); err != nil {
				continue
			}
			if abs, err := filepath.Abs(path); err == nil {
				paths[k] = abs
			}
		}
		env[i] = name + "=" + strings.Join(paths, string(filepath.ListSeparator))
	}
	return env
}
