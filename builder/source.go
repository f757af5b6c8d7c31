package builder

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/penstock-go/penstock/builder/internal/native"
)

// Sources are an op's own C, C++ and CUDA files. [Detect] compiles them into an archive that the plan links into the
// program. [SharedLibrary] and package jit compile them into a library instead.
//
// CUDA files are compiled for the architectures in TORCH_CUDA_ARCH_LIST, or else for the GPUs present, or else for
// every major architecture that nvcc knows. The CUDA runtime is linked statically. C and C++ files can call it if the
// op has a CUDA file too, or requires [CUDA].
//
// Outputs are kept in the [Cache]. One that someone else owns or can write to is refused with an error that matches
// [fs.ErrPermission].
type Sources struct {
	// FS holds the files, as an embed.FS or os.DirFS does. Every .c, .cc, .cpp, .cxx and .cu file in it is compiled,
	// and any file can be included. Names that begin with a dot are passed over.
	FS fs.FS
	// Further flags for each language, one word to an element. The compilers run in the root of FS, which is on
	// the include path.
	CFlags, CXXFlags, NVCCFlags []string
	// LDFlags name the libraries that the sources call, such as "-lz". Paths in them must be absolute.
	LDFlags []string
}

const toolchainRemedy = "Install what it names: g++ for C++, and for CUDA a toolkit with nvcc, to which CUDA_HOME can point."

// compileSources builds an archive for each selected op that has sources. A machine that lacks a compiler makes the op
// incompatible. Any other failure also stops the build, or a typing error would quietly give a program without the op.
func (p *Plan) compileSources(ctx context.Context) {
	// A shell that took an earlier plan's exports still names its archives, which would be linked in place of ours.
	p.Compiler.LDFlags = slices.DeleteFunc(p.Compiler.LDFlags, native.IsArchive)
	for _, r := range p.Results {
		if r.Op.Sources == nil || !r.Compatible && !r.Selected {
			continue
		}
		job, err := sourceJob(r, native.Archive)
		if err != nil {
			p.failSources(r, err)
		} else if tools, err := p.toolchain(ctx, job); err != nil {
			r.broken = true
			r.refuse(err.Error(), p.remedy(r, toolchainRemedy))
		} else if r.Selected {
			p.archive(ctx, r, tools, job)
		}
		p.choose()
	}
	if p.err == nil {
		p.err = ctx.Err() // an interrupted search looks like a missing compiler
	}
}

func (p *Plan) archive(ctx context.Context, r *Result, tools *native.Toolchain, job native.Job) {
	path, err := tools.Build(ctx, job)
	if err != nil {
		p.failSources(r, err)
		return
	}
	r.ldflags = append([]string{path}, tools.Libraries(job)...)
	// A linker reads archives in order, so what this one calls has to follow it.
	for _, required := range r.Op.Requires {
		if below := p.result(required); below != nil {
			r.ldflags = append(r.ldflags, below.ldflags...)
		}
	}
}

func (p *Plan) failSources(r *Result, err error) {
	reason := err.Error()
	if failure, ok := errors.AsType[*native.Failure](err); ok {
		reason = "its sources do not compile: " + r.keep(failure.Trial).Error()
	}
	remedy := "Correct that."
	if r.Op.Switch != "" {
		remedy = "Correct that, or set " + r.Op.Switch + "=0 to build without it."
	}
	if r.Selected {
		p.err = errors.Join(p.err, fmt.Errorf("compile op %s: %w", r.Op.Name, err))
	}
	r.broken = true
	r.refuse(reason, remedy)
}

func sourceJob(r *Result, form native.Form) (native.Job, error) {
	s := r.Op.Sources
	tree, err := native.ReadTree(s.FS)
	r.forCUDA = r.forCUDA || tree.HasCUDA()
	job := native.Job{
		Name: r.Op.Name, Form: form, Tree: tree, Toolkit: r.toolkit,
		CFlags: slices.Concat(r.cpuFlags, s.CFlags), CXXFlags: slices.Concat(r.cpuFlags, s.CXXFlags),
		NVCCFlags: s.NVCCFlags, LDFlags: slices.Concat(s.LDFlags, r.ldflags),
	}
	for _, pkg := range r.packages {
		job.NeedCFlags = append(job.NeedCFlags, pkg.CFlags...)
		if !r.Op.Dlopen {
			job.LDFlags = append(job.LDFlags, pkg.LDFlags...)
		}
	}
	return job, err
}

func (p *Plan) toolchain(ctx context.Context, job native.Job) (*native.Toolchain, error) {
	return native.FindToolchain(ctx, p.host, p.Compiler, p.Toolkit, job)
}
