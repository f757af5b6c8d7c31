package native

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mattn/go-shellwords"

	"github.com/penstock-go/penstock/internal/base/child"
	"github.com/penstock-go/penstock/probe"
)

const (
	askDeadline     = 20 * time.Second
	compileDeadline = 2 * time.Hour // template-heavy kernels take many minutes for each architecture
)

// A Toolchain holds the programs that one tree needs.
type Toolchain struct {
	host     probe.Host
	cc       probe.Compiler
	cxx      []string
	cxxFlags []string
	nvcc     string
	toolkit  Toolkit
	identity []string // changes when one of the programs does
}

// A Failure is a run of a tool that went wrong. Its message holds all that the tool said.
type Failure struct{ Trial *probe.Trial }

func (f *Failure) Error() string {
	return strings.TrimSpace(fmt.Sprintf("%s: %v\n%s", strings.Join(f.Trial.Command, " "), f.Trial.Err, f.Trial.Output))
}

func (f *Failure) Unwrap() error { return f.Trial }

// FindToolchain returns the programs for the job's languages. Its error says what the machine lacks.
func FindToolchain(ctx context.Context, host probe.Host, cc probe.Compiler, toolkit probe.Find, job Job) (*Toolchain, error) {
	t := &Toolchain{host: host, cc: cc, toolkit: job.Toolkit}
	tree := job.Tree
	err := t.identify(ctx, cc.Command)
	if err == nil && (tree.has(cxx) || tree.has(cuda)) {
		err = t.findCXX(ctx)
	}
	if err == nil && tree.has(cuda) {
		err = t.findNVCC(ctx, toolkit)
	}
	return t, err
}

// findCXX takes CXX or else the C compiler, since gcc and clang choose the language by a file's name.
func (t *Toolchain) findCXX(ctx context.Context) (err error) {
	if t.cxxFlags, err = UserCXXFlags(t.host); err != nil {
		return err
	}
	if program := t.lookPath(t.host.Getenv("CXX")); program != "" { // a path with spaces needs no quotes
		t.cxx = []string{program}
	} else if t.cxx, err = words(t.host, "CXX"); err != nil {
		return err
	}
	if len(t.cxx) == 0 {
		t.cxx = slices.Clone(t.cc.Command)
	} else if t.cxx[0] = t.lookPath(t.cxx[0]); t.cxx[0] == "" {
		return fmt.Errorf("no C++ compiler: CXX=%s names no program", t.host.Getenv("CXX"))
	}
	if trial := t.ask(ctx, slices.Concat(t.cxx, []string{"-x", "c++", "-E", os.DevNull})...); !trial.OK() {
		return fmt.Errorf("%s cannot compile C++: %w", strings.Join(t.cxx, " "), trial)
	}
	return t.identify(ctx, t.cxx)
}

// UserCXXFlags returns CXXFLAGS and CGO_CXXFLAGS.
func UserCXXFlags(host probe.Host) ([]string, error) {
	plain, err := words(host, "CXXFLAGS")
	if err != nil {
		return nil, err
	}
	cgo, err := words(host, "CGO_CXXFLAGS")
	return append(plain, cgo...), err
}

func words(host probe.Host, variable string) ([]string, error) {
	words, err := shellwords.Parse(host.Getenv(variable))
	if err != nil {
		return nil, fmt.Errorf("%s=%s cannot be split into words: %w", variable, host.Getenv(variable), err)
	}
	return words, nil
}

// LinkCXX compiles a C++ program as it would an op's sources, and links it with args last. An error means that there is
// no compiler to try.
func LinkCXX(ctx context.Context, host probe.Host, cc probe.Compiler, source string, args []string) (*probe.Trial, error) {
	t := &Toolchain{host: host, cc: cc}
	if err := t.findCXX(ctx); err != nil {
		return nil, err
	}
	cc.Command = t.cxx
	// The trial's file is probe.c, so its language has to be said, and unsaid for the libraries that follow it.
	cc.CFlags = slices.Concat(PreprocessorFlags(cc.CFlags), t.cxxFlags, []string{"-x", "c++"})
	cc.LDFlags = slices.Concat([]string{"-x", "none"}, cc.LDFlags)
	return cc.Link(ctx, source, slices.Concat(args, []string{"-lstdc++", "-lm"})...), nil
}

// identify records a program's version, and its file too, because a patched compiler may keep its version.
func (t *Toolchain) identify(ctx context.Context, command []string) error {
	version := t.ask(ctx, slices.Concat(command, []string{"--version"})...)
	if !version.OK() {
		return fmt.Errorf("%s does not run: %w", command[0], version)
	}
	info, err := os.Stat(command[0])
	if err != nil {
		return err
	}
	t.identity = append(t.identity, fmt.Sprint(version.Output, info.Size(), info.ModTime().UnixNano()))
	return nil
}

// archiver is AR, or the ar that belongs to the C compiler, which matters for a cross compiler.
func (t *Toolchain) archiver(ctx context.Context) (string, error) {
	name := t.host.Getenv("AR")
	if name == "" {
		name = "ar"
		if own := t.ask(ctx, slices.Concat(t.cc.Command, []string{"-print-prog-name=ar"})...); own.OK() {
			name = strings.TrimSpace(own.Output)
		}
	}
	if program := t.lookPath(name); program != "" {
		return program, nil
	}
	return "", fmt.Errorf("no archiver: %q names no program. Install binutils, or set AR", name)
}

// lookPath searches the host's PATH, not this process's. It returns a full path, or "".
func (t *Toolchain) lookPath(name string) string {
	dirs := []string{""}
	if !strings.Contains(name, "/") {
		dirs = slices.DeleteFunc(filepath.SplitList(t.host.Getenv("PATH")), func(dir string) bool { return dir == "" })
	}
	for _, dir := range dirs {
		if path, err := filepath.Abs(filepath.Join(dir, name)); err == nil && isProgram(path) {
			return path
		}
	}
	return ""
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// ask runs a command that should answer at once.
func (t *Toolchain) ask(ctx context.Context, command ...string) *probe.Trial {
	dir, err := os.MkdirTemp("", "penstock-ask-")
	if err != nil {
		return &probe.Trial{Command: command, Err: err}
	}
	defer func() { _ = os.RemoveAll(dir) }()
	return t.run(ctx, dir, askDeadline, command)
}

func (t *Toolchain) run(ctx context.Context, dir string, deadline time.Duration, command []string) *probe.Trial {
	// With TMPDIR here, what a killed compiler leaves goes when the folder does.
	job := child.Job{Args: command, Env: append(t.host.Environ(), "LC_ALL=C", "TMPDIR="+dir), Dir: dir, Deadline: deadline}
	output, err := job.Run(ctx)
	return &probe.Trial{Command: command, Output: output, Err: err}
}
