//go:build linux

package builder_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/internal/testkit/probetest"
	"github.com/penstock-go/penstock/probe"
)

const callsRuntime = "#include <cuda_runtime.h>\nint NAME(void) { int v = 0; cudaRuntimeGetVersion(&v); return v; }\n"

func TestRequiringCUDAGivesNeedsAndSourcesTheToolkit(t *testing.T) {
	env := probetest.Env(t, "CUDA_HOME="+probetest.Prefix(t, "nvcc"), "PENSTOCK_CACHE_DIR="+t.TempDir())
	program := strings.Replace(callsRuntime, "NAME", "main", 1)
	between := &builder.Op{Name: "between", Requires: []*builder.Op{&builder.CUDA}}
	op := opWithSources(t, "op", "a.c="+strings.Replace(callsRuntime, "NAME", "from_c", 1),
		"b.cpp=#include <cuda/std/version>\n#include <cuda.h>\nextern \"C\" int start() { return cuInit(0); }")
	op.Requires = []*builder.Op{between}
	op.Sources.LDFlags = []string{"-lcuda"}
	op.Needs = []builder.Need{builder.Header("cuda_runtime.h"), builder.Program("CUDA", program), builder.CXXProgram("CUDA", program)}
	if _, err := builder.SharedLibrary(t.Context(), probe.Host{Env: env}, op); err != nil {
		t.Error(err)
	}
}

func TestRequiringCUDAGivesCgoTheToolkit(t *testing.T) {
	toolkit := probetest.Tree(t, "my cuda/include/cuda_runtime_api.h=#define FROM_HEADER 20", "my cuda/lib64/stubs/x") + "/my cuda"
	probetest.Library(t, toolkit+"/lib64/libcudart.so", "int from_library(void) { return 2; }")
	_, target := module(t, "x.cpp=#include <cuda_runtime_api.h>\nextern \"C\" int from_cxx() { return FROM_HEADER; }",
		"op.go=package main\n// #cgo LDFLAGS: -lcudart\n// #include <cuda_runtime_api.h>\n// int from_library(void), from_cxx(void);\n"+
			"import \"C\"\nfunc init() { answer = int(C.FROM_HEADER + C.from_library() + C.from_cxx()) }")
	needs := []builder.Need{builder.Header("cuda_runtime_api.h")}
	with, without := &builder.Op{Name: "with", Requires: []*builder.Op{&builder.CUDA}, Needs: needs}, &builder.Op{Name: "without", Needs: needs}
	plan := builder.Detect(t.Context(), probe.Host{Env: probetest.Env(t, "CUDA_HOME="+toolkit)}, with, without)
	onSystem := exec.Command("gcc", "-E", "-include", "cuda_runtime_api.h", "-xc", "/dev/null").Run() == nil
	if !plan.Results[1].Selected || plan.Results[2].Compatible != onSystem {
		t.Fatal(plan.Table())
	}
	if err := plan.Build(t.Context(), target); err != nil {
		t.Fatal(err)
	}
	expectOutput(t, target.Output, "42 ")
	if env := strings.Join(plan.Env(), "\n"); strings.Contains(env, "-rpath,"+toolkit+"/lib64/stubs") {
		t.Errorf("the loader would find the link stubs:\n%s", env)
	}
}

func TestPenstockItselfLinksNothingOfTheToolkit(t *testing.T) {
	root := t.TempDir()
	probetest.Library(t, root+cufilePath, driverOpen)
	plan, _, gds := detectGPU(t, root)
	if env := strings.Join(plan.Env(), "\n"); !gds.Selected || strings.Contains(env, "-L") || strings.Contains(env, "-rpath") {
		t.Errorf("%s\n%s", plan.Table(), env)
	}
}
