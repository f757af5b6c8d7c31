package builder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/penstock-go/penstock/builder/internal/native"
	"github.com/penstock-go/penstock/internal/base/nilctx"
	"github.com/penstock-go/penstock/probe"
)

// A Plan says which ops to build on one machine, and how.
type Plan struct {
	Results  []*Result // each op after those that it requires
	Toolkit  probe.Find
	Compiler probe.Compiler
	// ExtraTags are build tags of your own, which [Plan.Tags] adds to those of the ops.
	ExtraTags []string

	host     probe.Host
	cxxFlags []string
	noCgo    error // why no native code can be built
	err      error
}

// A Result is the verdict on one op.
type Result struct {
	Op         *Op
	Compatible bool // it can be built here
	Selected   bool // the plan builds it
	// Reason and Remedy explain an op that is incompatible or left out, or whose library will not load. One that is
	// built because of its SkipSwitch has no remedy.
	Reason, Remedy string
	Libraries      []Library
	Trials         []*probe.Trial // the evidence

	packages    []probe.Package
	toolkit     native.Toolkit // zero unless the op requires CUDA
	forCUDA     bool           // it looks for the toolkit, whether or not there is one
	headers     []string       // paths, for the fingerprint
	ldflags     []string
	cpuFlags    []string
	unmet, cure string // why it is incompatible, and what to do: Reason and Remedy before the switches have their say
	broken      bool   // it cannot work in this build on any machine, so no switch can put it in
}

// A Library is the outcome of the search for one that an op uses.
type Library struct {
	Name string // as after -l
	probe.Find
}

func (r *Result) keep(t *probe.Trial) *probe.Trial {
	r.Trials = append(r.Trials, t)
	return t
}

func (r *Result) warn(unloadable error) {
	if unloadable != nil {
		r.Reason = unloadable.Error()
		r.Remedy = "Reinstall that library, or add the folder of what it lacks to LD_LIBRARY_PATH."
	}
}

func (r *Result) refuse(reason, remedy string) {
	r.Compatible, r.unmet, r.cure = false, reason, remedy
}

// Detect probes the host for ops, and for those that they require. It always returns a whole plan, so that there is
// something to report. [Plan.Err] says whether it can be carried out.
func Detect(ctx context.Context, host probe.Host, ops ...*Op) *Plan {
	ctx = nilctx.Replace(ctx)
	p := detectNeeds(ctx, host, ops...)
	p.compileSources(ctx)
	return p
}

func detectNeeds(ctx context.Context, host probe.Host, ops ...*Op) *Plan {
	p := &Plan{host: host, Toolkit: host.Toolkit()}
	for _, op := range ops {
		p.add(op, nil)
	}
	remedy := p.findCompiler(ctx)
	var wg sync.WaitGroup
	for _, r := range p.Results {
		if p.noCgo != nil {
			r.refuse(p.noCgo.Error(), remedy)
			if t, ok := errors.AsType[*probe.Trial](p.noCgo); ok {
				r.Trials = append(r.Trials, t)
			}
			p.findLibraries(r)
			continue
		}
		if r.Op.Dlopen && p.linksStatically() {
			r.broken = true
			r.refuse("a statically linked program cannot load its library", "Remove -static from the linker's flags.")
			p.findLibraries(r)
			continue
		}
		wg.Go(func() {
			r.Compatible = true
			for _, need := range r.Op.Needs {
				if need == nil {
					continue // Err reports it
				}
				if err := need.check(ctx, p, r); err != nil {
					own, _ := errors.AsType[remedied](err)
					r.refuse(err.Error(), cmp.Or(own.remedy, p.remedy(r, "Install what it names, or point CFLAGS and LDFLAGS at it.")))
					return
				}
			}
		})
	}
	wg.Wait()
	// An interrupted trial looks like a missing library, and must not lead to a build without the op.
	p.err = errors.Join(p.err, ctx.Err())
	p.choose()
	return p
}

// findLibraries looks for the libraries of an op whose needs cannot be tried, so that a report can still show them.
func (p *Plan) findLibraries(r *Result) {
	for _, need := range r.Op.Needs {
		if n, ok := need.(function); ok && n.library != "" {
			r.Libraries = append(r.Libraries, Library{n.library, p.host.Library(n.library)})
		} else if _, ok := need.(cudaPlatform); ok {
			r.Libraries = append(r.Libraries, Library{"cuda", p.host.Library("cuda")})
		}
	}
}

var staticFlag = regexp.MustCompile(`(^|[\s='"])--?static(-pie)?($|[\s'"])`)

func (p *Plan) linksStatically() bool {
	c := p.Compiler
	return staticFlag.MatchString(strings.Join(slices.Concat(c.Command, c.CFlags, c.LDFlags, []string{p.goFlag("ldflags")}), " "))
}

// add appends op after those that it requires. Path holds the ops that led to it.
func (p *Plan) add(op *Op, path []*Op) {
	switch {
	case op == nil:
		p.err = errors.Join(p.err, errors.New("an op is nil"))
	case slices.Contains(path, op):
		p.err = errors.Join(p.err, fmt.Errorf("op %s requires itself", op.Name))
	case p.result(op) == nil:
		for _, required := range op.Requires {
			p.add(required, append(path, op))
		}
		p.err = errors.Join(p.err, op.validate())
		r := &Result{Op: op, forCUDA: op.usesToolkit() || slices.ContainsFunc(op.Requires, func(required *Op) bool {
			return p.result(required) != nil && p.result(required).forCUDA
		})}
		if slices.ContainsFunc(op.Requires, p.bringsToolkit) {
			r.toolkit = native.FindToolkit(p.host)
		}
		p.Results = append(p.Results, r)
	}
}

// bringsToolkit reports whether op is CUDA, or a copy of it, or has the toolkit by requiring it.
func (p *Plan) bringsToolkit(op *Op) bool {
	r := p.result(op)
	return r != nil && (r.toolkit != native.Toolkit{} || slices.Contains(op.Needs, Need(cudaPlatform{})))
}

func (p *Plan) result(op *Op) *Result {
	if i := slices.IndexFunc(p.Results, func(r *Result) bool { return r.Op == op }); i >= 0 {
		return p.Results[i]
	}
	return nil
}

// compilerFor returns the compiler with the flags of the op's toolkit, and of the CPU features and pkg-config packages
// that it has asked for so far.
func (p *Plan) compilerFor(r *Result) probe.Compiler {
	c := p.Compiler
	for _, pkg := range r.packages {
		c = c.With(pkg)
	}
	c.CFlags = slices.Concat(c.CFlags, r.cpuFlags, r.toolkit.IncludeFlags())
	if !r.Op.Dlopen {
		c.LDFlags = slices.Concat(c.LDFlags, r.toolkit.FolderFlags())
	}
	return c
}

// findCompiler sets p.Compiler, or p.noCgo and returns its remedy.
func (p *Plan) findCompiler(ctx context.Context) (remedy string) {
	if goos := cmp.Or(p.host.Getenv("GOOS"), runtime.GOOS); goos != "linux" {
		p.noCgo = fmt.Errorf("native ops need Linux, and this build is for %s", goos)
		return "Build for Linux."
	}
	if p.Compiler, p.noCgo = p.host.Compiler(ctx); p.noCgo != nil {
		return p.compilerRemedy()
	}
	p.cxxFlags, _ = native.UserCXXFlags(p.host) // a C++ need or source reports a malformed value
	if p.host.Getenv("CGO_ENABLED") == "0" {
		p.noCgo = errors.New("CGO_ENABLED=0 switches native code off")
		return "Unset CGO_ENABLED."
	}
	if arch := cmp.Or(p.host.Getenv("GOARCH"), runtime.GOARCH); arch != runtime.GOARCH && p.Compiler.Source != "CC" {
		p.noCgo = fmt.Errorf("this build is for %s, and CC names no cross compiler", arch)
		return "Set CC to a C compiler for " + arch + "."
	}
	return ""
}
