//go:build linux

package builder_test

import (
	"errors"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/internal/testkit/probetest"
	"github.com/penstock-go/penstock/probe"
)

// For each architecture: a feature that every processor has, one that few have, and the macro that its flag defines.
var cpuCases = map[string]struct {
	usual, rare probe.CPUFeature
	macro       string
}{
	"amd64": {probe.SSE42, probe.AVX512BF16, "__AVX512BF16__"},
	"arm64": {probe.NEON, probe.SVE2, "__ARM_FEATURE_SVE2"},
}

func TestCPUFlagsReachOnlyTheOpsOwnSources(t *testing.T) {
	c := cpuCases[runtime.GOARCH]
	defined := "\n#ifdef " + c.macro + "\n#define HAS 1\n#else\n#define HAS 0\n#endif\n"
	op := opWithSources(t, "simd", "a.c="+defined+"int in_sources = HAS;")
	op.Needs = []builder.Need{builder.CPU(c.rare), builder.CPU(c.usual), builder.Program("SIMD", defined+"_Static_assert(HAS, \"\");\nint main(void) {}")}
	_, target := module(t, "op.go=package main\n/*"+defined+"extern int in_sources;\n*/\nimport \"C\"\nfunc init() { answer = 10*int(C.in_sources) + C.HAS }")
	plan := builder.Detect(t.Context(), probe.Host{Env: probetest.Env(t, "PENSTOCK_CACHE_DIR="+t.TempDir(), "BUILD_SIMD=1")}, op)
	if err := plan.Build(t.Context(), target); err != nil {
		t.Fatal(err)
	}
	expectOutput(t, target.Output, "10 ")
}

func TestCPUFeaturesOfAnotherArchitecture(t *testing.T) {
	foreign := &builder.Op{Name: "foreign", Needs: []builder.Need{builder.CPU(probe.SVE, probe.AVX2)}}
	if r := builder.Detect(t.Context(), probe.Host{Env: probetest.Env(t)}, foreign).Results[0]; r.Compatible || !strings.Contains(r.Reason, "not a feature of") {
		t.Errorf("got %+v", r)
	}
	above := &builder.Op{Name: "above", Needs: []builder.Need{builder.CPU(cpuCases[runtime.GOARCH].usual)}}
	if err := above.CheckCPU(); err != nil {
		t.Error(err)
	}
	above.Requires = []*builder.Op{foreign, above}
	if err := above.CheckCPU(); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("no processor has both SVE and AVX2, but got %v", err)
	}
}

func TestTheCompilerKnowsEveryCPUFlag(t *testing.T) {
	requireProgram(t, "gcc")
	all := []probe.CPUFeature{
		probe.SSE42, probe.AVX, probe.AVX2, probe.FMA, probe.BMI2, probe.AVX512F, probe.AVX512BW, probe.AVX512DQ, probe.AVX512VL,
		probe.AVX512VNNI, probe.AVX512BF16, probe.NEON, probe.CRC32, probe.FP16, probe.DotProd, probe.I8MM, probe.SVE, probe.SVE2,
	}
	flags, err := probe.Host{Env: []string{}}.CPUFlags(slices.DeleteFunc(all, func(f probe.CPUFeature) bool { return f.Arch() != runtime.GOARCH })...)
	if output, refused := exec.Command("gcc", append(flags, "-fsyntax-only", "-xc", "/dev/null")...).CombinedOutput(); err != nil || refused != nil {
		t.Errorf("%q: %v: %s", flags, err, output)
	}
	flags, err = probe.Host{Env: []string{"GOARCH=arm64"}}.CPUFlags(probe.CRC32, probe.SVE)
	if err != nil || !slices.Equal(flags, []string{"-march=armv8.2-a+crc+sve"}) {
		t.Errorf("for arm64: %q, %v", flags, err)
	}
}
