package native

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// A Form is what a tree is compiled into. Its value is the file's extension.
type Form string

// The forms.
const (
	Archive Form = ".a"
	Shared  Form = ".so"
)

// A Job is a tree and how to compile it.
type Job struct {
	Name string // labels the cache entry
	Form Form
	Tree Tree

	CFlags, CXXFlags, NVCCFlags, LDFlags []string
	// NeedCFlags lead to the headers that the probes found.
	NeedCFlags []string
	// Toolkit is for C and C++ files that call CUDA. A tree with a CUDA file has it in any case.
	Toolkit Toolkit
}

// A recipe is every command of a job. The commands run in the root of a copy of the tree, and name no temporary path.
type recipe struct {
	compiles [][]string
	objects  []string // in the parent folder, each with the compiler's list of headers beside it
	finish   []string
	output   string
}

// Build returns the path of the job's output, which it compiles unless the cache has it.
func (t *Toolchain) Build(ctx context.Context, job Job) (string, error) {
	r, err := t.recipe(ctx, job)
	if err != nil {
		return "", err
	}
	cache, err := FindCache(t.host)
	if err != nil {
		return "", err
	}
	return cache.obtain(ctx, label(job.Name)+"-"+t.key(job.Tree, r), job.Form, func(stage string) (string, []string, error) {
		dir := filepath.Join(stage, "src")
		inputs, err := t.cook(ctx, job.Tree, r, dir)
		return filepath.Join(dir, r.output), inputs, err
	})
}

// Libraries returns the flags that follow the job's objects in a link.
func (t *Toolchain) Libraries(job Job) []string {
	flags := slices.Concat(job.LDFlags, t.toolkit.RuntimeFlags(), t.toolkit.flagsFor(job.LDFlags))
	if t.cxx != nil {
		flags = append(flags, "-lstdc++")
	}
	return append(flags, "-lm")
}

func (t *Toolchain) recipe(ctx context.Context, job Job) (recipe, error) {
	cflags := slices.Concat(t.cc.CFlags, job.NeedCFlags)
	always := []string{"-O2", "-fPIC", "-I."}
	compilers := map[language][]string{
		c:   slices.Concat(t.cc.Command, always, cflags, job.CFlags, t.toolkit.IncludeFlags()),
		cxx: slices.Concat(t.cxx, always, PreprocessorFlags(cflags), t.cxxFlags, job.CXXFlags, t.toolkit.IncludeFlags()),
	}
	r := recipe{output: "../op" + string(job.Form)}
	if t.nvcc != "" {
		nvcc, err := t.nvccCommand(ctx, job.NVCCFlags)
		if err != nil {
			return r, err
		}
		compilers[cuda] = slices.Concat(nvcc, []string{"-I."}, PreprocessorFlags(cflags), job.NVCCFlags)
	}
	for i, f := range job.Tree.files {
		if compiler := compilers[f.language()]; compiler != nil {
			object := fmt.Sprintf("../%d-%s.o", i, label(filepath.Base(f.name)))
			r.objects = append(r.objects, object)
			r.compiles = append(r.compiles,
				slices.Concat(compiler, []string{"-MD", "-MF", object + ".d", "-c", "./" + f.name, "-o", object}))
		}
	}
	if job.Form == Archive {
		ar, err := t.archiver(ctx)
		r.finish = slices.Concat([]string{ar, "rcs", r.output}, r.objects)
		return r, err
	}
	// -Bsymbolic keeps the library's calls inside it, even in a program that has functions of the same names.
	options := []string{"-shared", "-o", r.output, "-Wl,-Bsymbolic", "-Wl,--no-undefined", "-Wl,--trace"}
	r.finish = slices.Concat(t.cc.Command, t.cc.CFlags, options, r.objects, t.cc.LDFlags, t.Libraries(job), []string{"-pthread"})
	return r, nil
}

// PreprocessorFlags picks the C flags that suit every language, in the spelling that nvcc takes.
func PreprocessorFlags(cflags []string) []string {
	var flags []string
	for i := 0; i < len(cflags); i++ {
		for _, option := range []string{"-I", "-D", "-U", "-isystem"} {
			if value, ok := strings.CutPrefix(cflags[i], option); ok {
				if value == "" && i+1 < len(cflags) {
					i++
					value = cflags[i]
				}
				flags = append(flags, option, value)
				break
			}
		}
	}
	return flags
}

// toolVariables change what the tools make without showing in their commands.
var toolVariables = []string{
	"CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_RUN_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX",
	"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN",
}

func (t *Toolchain) key(tree Tree, r recipe) string {
	hash := sha256.New()
	commands := fmt.Sprintf("%q %q", r.compiles, r.finish)
	fmt.Fprintf(hash, "%s %s %q\n", runtime.GOARCH, commands, t.identity)
	if strings.Contains(commands, `=native"`) { // as in -march=native, and a cluster's nodes share their home folders
		machine, _ := os.Hostname()
		fmt.Fprintln(hash, machine)
	}
	for _, variable := range toolVariables {
		fmt.Fprintf(hash, "%q\n", t.host.Getenv(variable))
	}
	for _, f := range tree.files {
		fmt.Fprintf(hash, "%q %x\n", f.name, sha256.Sum256(f.content))
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:16])
}

// cook runs the recipe in dir, and returns the files outside the tree that went into the output.
func (t *Toolchain) cook(ctx context.Context, tree Tree, r recipe, dir string) ([]string, error) {
	if err := tree.write(dir); err != nil {
		return nil, err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, command := range r.compiles {
		group.Go(func() error {
			if trial := t.run(groupCtx, dir, compileDeadline, command); !trial.OK() {
				return &Failure{trial}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	finished := t.run(ctx, dir, compileDeadline, r.finish)
	inputs, words := splitTrace(finished.Output)
	if finished.Output = words; !finished.OK() {
		return nil, &Failure{finished}
	}
	for _, object := range r.objects {
		rule, err := os.ReadFile(filepath.Join(dir, object+".d"))
		if err != nil {
			return nil, fmt.Errorf("the compiler did not list the headers that it read: %w", err)
		}
		inputs = append(inputs, prerequisites(string(rule))...)
	}
	return outside(filepath.Dir(dir), inputs), nil
}
