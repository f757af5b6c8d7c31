//go:build linux

package native

import (
	"fmt"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/internal/testkit/probetest"
	"github.com/penstock-go/penstock/probe"
)

func TestArchitectures(t *testing.T) {
	const nvcc = "nvcc=#!/bin/sh\nprintf 'compute_%s\\n' 75 80 86 100 90"
	short := strings.NewReplacer("-gencode=arch=compute_", "", ",code=sm_", ">", ",code=compute_", ">ptx")
	for _, c := range []struct{ list, smi, want string }{
		{"8.0;9.0+PTX", "echo 7.5", "80>80 90>ptx90 90>90"},
		{" 9.0+PTX  8.0;;9.0; ", "", "80>80 90>ptx90 90>90"},
		{"9.0a,10.0f", "", "100f>100f 90a>90a"},
		{"9.0a+PTX", "", "90a>ptx90a 90a>90a"},
		{"Hopper", "", "90>ptx90 90>90"},
		{"Ampere Ampere+Tegra", "", "80>80 86>ptx86 86>86 87>87"},
		{"Volta+Tegra+PTX", "", "72>ptx72 72>72"},
		{"8.0;sm_90", "", `TORCH_CUDA_ARCH_LIST: "sm_90" is no CUDA architecture`},
		{"9.0+ptx", "", `TORCH_CUDA_ARCH_LIST: "9.0+ptx" is no CUDA architecture`},
		{"", "echo 9.0; echo 8.0; echo 9.0", "80>80 90>ptx90 90>90"},
		{"native", "echo 'WARNING: 1.0 fans'; echo 8.6", "86>ptx86 86>86"},
		{"", "echo 12.0; echo 6.1", "100>ptx100 100>100"},
		{"", "echo 6.1", "nvcc no longer compiles for this machine's GPU (compute capability 6.1)"},
		{"", "echo 9.0; exit 9", "-arch=all-major"},
		{"", "", "-arch=all-major"},
	} {
		files := []string{nvcc}
		if c.smi != "" {
			files = append(files, "nvidia-smi=#!/bin/sh\n"+c.smi)
		}
		dir := probetest.Tree(t, files...)
		tools := Toolchain{nvcc: dir + "/nvcc", host: probe.Host{Root: dir, Env: []string{"PATH=" + dir, archVariable + "=" + c.list}}}
		flags, err := tools.archFlags(t.Context())
		got := short.Replace(strings.Join(flags, " "))
		if got != c.want && (err == nil || !strings.Contains(fmt.Sprint(err), c.want)) {
			t.Errorf("%q with %q: got %q, %v; want %q", c.list, c.smi, got, err, c.want)
		}
	}
}

func TestEveryGenerationParses(t *testing.T) {
	for name, meaning := range generations {
		if archs, err := parseArchs(meaning); err != nil || len(archs) == 0 {
			t.Errorf("%s: %v, %v", name, archs, err)
		}
	}
}

func TestTheUsersNVCCFlagsWin(t *testing.T) {
	tools := Toolchain{nvcc: "nvcc", cxx: []string{"/bin/sh"}, host: probe.Host{Env: []string{"NVCC_PREPEND_FLAGS=-ccbin=c++"}}}
	command, err := tools.nvccCommand(t.Context(), []string{"-arch=sm_80", "-O3"})
	if got := strings.Join(command, " "); err != nil || got != "nvcc -Xcompiler=-fPIC" {
		t.Errorf("got %q, %v", got, err)
	}
}
