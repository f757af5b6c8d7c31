//go:build linux

package probe_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/internal/testkit/probetest"
	"github.com/penstock-go/penstock/probe"
)

func TestLayouts(t *testing.T) {
	const so, site = "/libcufile.so.0", "/python3.12/site-packages/nvidia"
	runSearches(t, func(h probe.Host) probe.Find { return h.Library("cufile") }, []search{
		{"Debian", []string{"usr/bin/nvcc", "usr/lib/x86_64-linux-gnu" + so}, "PATH=/usr/bin", "/usr/lib/x86_64-linux-gnu" + so + ", system folder", ""},
		{"Debian on arm64", []string{"usr/lib/aarch64-linux-gnu" + so}, "GOARCH=arm64", "/usr/lib/aarch64-linux-gnu" + so + ", system folder", ""},
		{"Jetson", []string{"usr/local/cuda/targets/aarch64-linux/lib" + so}, "GOARCH=arm64", "/usr/local/cuda/targets/aarch64-linux/lib" + so + ", usual place", ""},
		{"side by side", []string{"usr/local/cuda-12.9/lib64" + so, "usr/local/cuda-12.10/lib64" + so}, "", "/usr/local/cuda-12.10/lib64" + so + ", usual place", ""},
		{"conda targets", []string{"e/targets/x86_64-linux/lib" + so}, "CONDA_PREFIX=/e", "/e/targets/x86_64-linux/lib" + so + ", CONDA_PREFIX", ""},
		{"cu13 wheel", []string{"v/lib" + site + "/cu13/lib" + so}, "VIRTUAL_ENV=/v", "/v/lib" + site + "/cu13/lib" + so + ", pip wheel", ""},
		{"wheel in conda", []string{"e/lib" + site + "/cufile/lib" + so}, "CONDA_PREFIX=/e", "/e/lib" + site + "/cufile/lib" + so + ", pip wheel", ""},
		{"wheel in lib64", []string{"usr/local/lib64" + site + "/cufile/lib" + so}, "", "/usr/local/lib64" + site + "/cufile/lib" + so + ", pip wheel", ""},
		{"user's wheel", []string{"u/lib" + site + "/cufile/lib" + so}, "PYTHONUSERBASE=/u", "/u/lib" + site + "/cufile/lib" + so + ", pip wheel", ""},
	})
}

func TestHeader(t *testing.T) {
	all := []string{"k/include/cuda.h", "k/include/z.h", "usr/include/cuda.h", "usr/include/z.h", "my inc/cuda.h"}
	runSearches(t, func(h probe.Host) probe.Find { return h.Header("cuda.h") }, []search{
		{"toolkit first", all, "CUDA_HOME=/k", "/k/include/cuda.h, CUDA_HOME", ""},
		{"flags win", all, `CUDA_HOME=/k;CGO_CFLAGS=-I "/my inc"`, "/my inc/cuda.h, CGO_CFLAGS", ""},
		{"CPATH", all, "CPATH=/my inc", "/my inc/cuda.h, CPATH", ""},
		{"Fedora", []string{"usr/include/cuda/cuda.h"}, "", "/usr/include/cuda/cuda.h, distribution package", ""},
	})
	runSearches(t, func(h probe.Host) probe.Find { return h.Header("z.h") }, []search{
		{"system first", all, "CUDA_HOME=/k", "/usr/include/z.h, system folder", ""},
	})
}

func TestRealCondaPrefix(t *testing.T) {
	prefix := probetest.Prefix(t, "cufile-1.17")
	targets, _ := filepath.Glob(prefix + "/targets/*")
	for setting, want := range map[string]string{
		"CONDA_PREFIX=" + prefix:                prefix + "/lib/libcufile.so.0",
		"CUDA_PATH=" + targets[0]:               targets[0] + "/lib/libcufile.so.0",
		"CFLAGS=-I" + targets[0] + "/include":   targets[0] + "/lib/libcufile.so.0",
		"CGO_LDFLAGS=-L" + targets[0] + "/lib/": targets[0] + "/lib/libcufile.so.0",
	} {
		host := probe.Host{Env: []string{setting}}
		if f := host.Library("cufile"); f.Path != want || !strings.HasPrefix(setting, f.Source+"=") || host.Toolkit().Version != "13.2" {
			t.Errorf("%s: %+v in %+v", setting, f, host.Toolkit())
		}
	}
}

func TestACopiedStubIsNotTheDriver(t *testing.T) {
	for _, name := range []string{"cufile-1.7", "cufile-1.17"} {
		root := probetest.Tree(t, "usr/lib/libcuda.so.1="+probetest.Read(t, probetest.Prefix(t, name)+"/lib/stubs/libcuda.so"))
		for _, setting := range []string{"", "PENSTOCK_CUDA_LIBRARY=/usr/lib/libcuda.so.1"} {
			if f := (probe.Host{Root: root, Env: []string{setting}}).Library("cuda"); f.Found() || !strings.Contains(fmt.Sprint(f.Rejected), "link stub") {
				t.Errorf("%s, %s: %+v", name, setting, f)
			}
		}
	}
}

func TestASmallForwarderIsTheDriver(t *testing.T) {
	source := "#include <dlfcn.h>\nint cuInit(void) { return !dlopen(\"x\", RTLD_NOW); }\n"
	for i := range 200 {
		source += fmt.Sprintf("int cuF%d(void) { return 0; }\n", i)
	}
	root := t.TempDir()
	probetest.Library(t, root+"/usr/lib/wsl/lib/libcuda.so.1", source)
	if f := (probe.Host{Root: root, Env: []string{}}).Library("cuda"); !f.Found() {
		t.Errorf("%+v", f)
	}
}
