//go:build linux && cgo

package jit_test

import (
	"debug/elf"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/builder/jit"
	"github.com/penstock-go/penstock/internal/testkit/probetest"
	"github.com/penstock-go/penstock/probe"
)

const callsBelow = "src/answer.c=int below(void), answer;\n__attribute__((constructor)) static void start(void) { answer = below(); }"

func TestFailuresSpeak(t *testing.T) {
	r := newRig(t, "src/answer.c=int answer = typo;")
	if err := r.expectError("answer.c:1:14: error: 'typo' undeclared"); errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("%v blames the machine", err)
	}
	r.write("src/answer.c", strings.TrimPrefix(callsBelow, "src/answer.c="))
	_ = r.expectError("undefined reference to `below'")
	r.write("src/answer.c", "int question;")
	_ = r.expectError("undefined symbol: answer")
	r.op.Needs = []builder.Need{builder.Header("nonesuch.h")}
	if err := r.expectError("nonesuch.h"); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("%v does not match errors.ErrUnsupported", err)
	}
	r.op.Sources = nil
	_ = r.expectError("no sources")
	r.op = nil
	_ = r.expectError("nil")
}

func TestRequiredOpsComeTooWhateverTheSwitchesSay(t *testing.T) {
	r := newRig(t, callsBelow, "below/b.cpp=#include <string>\nextern \"C\" int below() { return std::stoi(\"7\"); }")
	r.op.Requires = []*builder.Op{{Name: "below", Sources: &builder.Sources{FS: os.DirFS(r.dir + "/below")}}}
	r.env = append(r.env, "DS_BUILD_OPS=0", "CGO_ENABLED=0", "GOOS=windows")
	r.expect(7, 1)
}

func TestAChangedStaticLibraryIsLinkedAgain(t *testing.T) {
	r := newRig(t, callsBelow)
	r.op.Sources.LDFlags = []string{"-L" + r.dir, "-lbelow"}
	for i, digit := range "12" {
		r.write("b.c", "int below(void) { return "+string(digit)+"; }")
		cmd := exec.Command("sh", "-c", "gcc -fPIC -c b.c && ar rcs libbelow.a b.o")
		cmd.Dir = r.dir
		r.must(cmd.Run())
		r.expect(digit-'0', i+1)
	}
}

func TestCUDA(t *testing.T) {
	toolkit := probetest.Prefix(t, "nvcc")
	r := newRig(t, "src/answer.c=#include <cuda_runtime_api.h>\nint answer = cudaErrorNoDevice;",
		"src/k.cu=__global__ void k(int *p) { *p = VALUE; }\nextern \"C\" int launch(int *p) { k<<<1, 1>>>(p); return cudaGetLastError(); }")
	r.env = append(r.env, "CUDA_HOME="+toolkit, "TORCH_CUDA_ARCH_LIST=9.0;Grasshopper")
	_ = r.expectError(`"Grasshopper" is no CUDA architecture`)
	r.env = append(r.env, "TORCH_CUDA_ARCH_LIST=9.0a")
	_ = r.expectError(`identifier "VALUE" is undefined`)

	r.op.Sources.NVCCFlags = []string{"-DVALUE=1"}
	library, err := jit.Load(t.Context(), probe.Host{Env: r.env}, r.op)
	r.must(err)
	_, err = library.Symbol("launch")
	r.must(err)
	r.expect(100, r.compiles())
	content, err := os.ReadFile(library.Path())
	r.must(err)
	if !strings.Contains(string(content), "-arch sm_90a") {
		t.Error("the library has no code for sm_90a")
	}
	file, err := elf.NewFile(strings.NewReader(string(content)))
	r.must(err)
	for _, tag := range []elf.DynTag{elf.DT_NEEDED, elf.DT_RPATH, elf.DT_RUNPATH} {
		values, err := file.DynString(tag)
		if all := strings.Join(values, " "); err != nil || strings.Contains(all, "cuda") || strings.Contains(all, toolkit) {
			t.Errorf("%v: %q, %v", tag, values, err)
		}
	}
}

func TestCodeForAnotherProcessorIsNotLoaded(t *testing.T) {
	op := &builder.Op{Name: "simd", Needs: []builder.Need{builder.CPU(probe.AVX2, probe.SVE)}}
	if _, err := jit.Load(t.Context(), probe.Host{}, op); !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "this processor lacks") {
		t.Errorf("got %v", err)
	}
}
