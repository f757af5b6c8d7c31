package builder

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/builder/internal/native"
	"github.com/penstock-go/penstock/probe"
)

// A Need is something that an op cannot be built without. [Function], [Header], [Program], [CXXProgram],
// [PkgConfig], [HeaderVersion], [LibraryVersion], [ToolkitVersion], [CPU] and [Check] make them. An op's needs are tried
// in order, until one is not met.
type Need interface {
	// check adds its evidence to r, and returns why the need is not met.
	check(ctx context.Context, p *Plan, r *Result) error
}

// Function needs a C function to link from a library, which is named as after -l. An empty name means the C library.
// The op's later needs and the program are linked to that library, unless the op has Dlopen set.
func Function(name, library string) Need { return function{name, library} }

// Header needs a C header, named as in #include, to compile.
func Header(name string) Need {
	return header{name}
}

// Program needs a C program to compile and link. It is not run. What names it in messages.
func Program(what, source string) Need {
	return program{"a " + what + " program does not build", source}
}

// CXXProgram needs a C++ program to compile and link, with the compiler that [Sources] would get. Flags, such as
// "-std=c++20", go to this trial alone, except that the program too is linked to the libraries that -l and -L name.
func CXXProgram(what, source string, flags ...string) Need {
	return &cxxProgram{what, source, slices.Clone(flags)}
}

// Check needs a function of your own to return nil. Its error is the reason, after what, and a [*probe.Trial] in it is
// kept as evidence. A trial that succeeded counts as nil. The compiler has the flags of the op's earlier needs.
// Checks of different ops run at the same time.
func Check(what string, check func(ctx context.Context, host probe.Host, compiler probe.Compiler) error) Need {
	return &ownCheck{what, check}
}

type ownCheck struct {
	what string
	run  func(context.Context, probe.Host, probe.Compiler) error
}

func (n *ownCheck) check(ctx context.Context, p *Plan, r *Result) error {
	if n.run == nil {
		return nil // Err reports it
	}
	err := n.run(ctx, p.host, p.compilerFor(r))
	if t, ok := errors.AsType[*probe.Trial](err); ok && t != nil {
		r.Trials = append(r.Trials, t)
	}
	if t, bare := err.(*probe.Trial); err == nil || bare && (t == nil || t.OK()) { //nolint:errorlint // one that wraps a success still says no
		return nil
	}
	return fmt.Errorf("%s: %w", n.what, err)
}

type cxxProgram struct {
	what, source string
	flags        []string
}

func (n *cxxProgram) check(ctx context.Context, p *Plan, r *Result) error {
	t, err := native.LinkCXX(ctx, p.host, p.compilerFor(r), n.source, slices.Concat(n.flags, r.ldflags, r.toolkit.RuntimeFlags()))
	if err != nil {
		return remedied{err, "Install g++, or correct CXX."}
	}
	if !r.keep(t).OK() {
		return fmt.Errorf("a %s program does not build: %w", n.what, t)
	}
	for _, flag := range n.flags {
		if !r.Op.Dlopen && (strings.HasPrefix(flag, "-l") || strings.HasPrefix(flag, "-L")) {
			r.ldflags = append(r.ldflags, flag)
		}
	}
	return nil
}

const emptyProgram = "int main(void) { return 0; }\n"

type header struct{ name string }

func (n header) check(ctx context.Context, p *Plan, r *Result) error {
	if file := p.host.Header(n.name); file.Found() {
		r.headers = append(r.headers, file.Path)
	}
	source := "#include <" + n.name + ">\n" + emptyProgram
	return program{"<" + n.name + "> does not compile", source}.check(ctx, p, r)
}

type program struct{ failure, source string }

func (n program) check(ctx context.Context, p *Plan, r *Result) error {
	if t := r.keep(p.compilerFor(r).Link(ctx, n.source, slices.Concat(r.ldflags, r.toolkit.RuntimeFlags())...)); !t.OK() {
		return fmt.Errorf("%s: %w", n.failure, t)
	}
	return nil
}

type function struct{ name, library string }

func (n function) check(ctx context.Context, p *Plan, r *Result) error {
	linked, file := p.compilerFor(r).HasFunction(ctx, n.name, n.library)
	r.Trials = append(r.Trials, linked)
	if n.library != "" {
		r.Libraries = append(r.Libraries, Library{n.library, file})
	}
	unloadable := p.load(ctx, r, file)
	switch {
	case !linked.OK() && unloadable != nil:
		return unloadable
	case !linked.OK() && file.Found():
		return fmt.Errorf("%s does not link from %s: %w", n.name, file.Path, linked)
	case !linked.OK() && n.library != "":
		return fmt.Errorf("lib%s was not found: %w", n.library, linked)
	case !linked.OK():
		return fmt.Errorf("%s does not link: %w", n.name, linked)
	case r.Op.Dlopen:
		r.warn(unloadable) // the program builds and starts all the same
		return nil
	case unloadable != nil || n.library == "":
		return unloadable
	}
	return n.checkAsBuilt(ctx, p, r, file)
}

// checkAsBuilt links as cgo will: by name, and with all that the library needs in turn.
func (n function) checkAsBuilt(ctx context.Context, p *Plan, r *Result, file probe.Find) error {
	var flags []string
	if file.Found() && file.Source != "system folder" {
		dir := filepath.Dir(file.Path)
		flags = []string{"-L" + dir, "-Wl,-rpath," + dir}
	}
	flags = append(flags, "-l"+n.library)
	source := fmt.Sprintf("char %[1]s(void);\nint main(void) { return %[1]s(); }\n", n.name)
	if t := r.keep(p.compilerFor(r).Link(ctx, source, slices.Concat(flags, r.ldflags, []string{"-fno-builtin", "-pthread"})...)); !t.OK() {
		return fmt.Errorf("%s does not link with -l%s: %w", n.name, n.library, t)
	}
	r.ldflags = append(flags, r.ldflags...) // a static library has to come before those that it calls
	return nil
}

// load returns why a library that was found cannot be loaded, if that can be known here.
func (p *Plan) load(ctx context.Context, r *Result, file probe.Find) error {
	if !file.Found() {
		return nil
	}
	if t := r.keep(p.Compiler.Load(ctx, file.Path)); !t.OK() && !errors.Is(t, errors.ErrUnsupported) {
		return fmt.Errorf("%s: found, not loadable: %w", file.Path, t)
	}
	return nil
}

// uringHeader needs the kernel's declarations for io_uring, in a release that csrc/uring compiles with.
type uringHeader struct{}

func (uringHeader) check(ctx context.Context, p *Plan, r *Result) error {
	const source = "#include <linux/io_uring.h>\nint main(void) { return IORING_FEAT_SINGLE_MMAP; }\n"
	if err := (program{"the kernel's headers are too old", source}).check(ctx, p, r); err != nil {
		return remedied{err, "Build with the headers of Linux 5.4 or later."}
	}
	return nil
}

// cudaPlatform needs a CUDA toolkit or driver.
type cudaPlatform struct{}

func (cudaPlatform) check(ctx context.Context, p *Plan, r *Result) error {
	driver := p.host.Library("cuda")
	r.Libraries = append(r.Libraries, Library{"cuda", driver})
	// NVIDIA's driver outweighs ROCm: a machine can have cards of both makes.
	if driver.Found() {
		r.warn(p.load(ctx, r, driver))
		return nil
	}
	if rocm := p.host.ROCm(); rocm.Found() {
		return remedied{
			fmt.Errorf("this is a ROCm machine (%s), and AMD GPUs are not supported", rocm.Path),
			"Use package aio, which reads into host memory.",
		}
	}
	if p.Toolkit.Found() {
		if r.Remedy = driver.Remedy(); r.Remedy != "" {
			r.Reason = driver.Rejected[0].String()
		}
		return nil
	}
	reason := "no CUDA toolkit or driver was found"
	for _, find := range []probe.Find{p.Toolkit, driver} {
		for _, rejected := range find.Rejected {
			reason += "; " + rejected.String()
		}
	}
	return errors.New(reason)
}
