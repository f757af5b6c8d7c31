//go:build linux

package probe_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/internal/testkit/probetest"
	"github.com/penstock-go/penstock/probe"
)

type search struct {
	name     string
	files    []string
	env      string
	want     string // "path, source, version"
	rejected string
}

func runSearches(t *testing.T, find func(probe.Host) probe.Find, searches []search) {
	t.Helper()
	for _, s := range searches {
		t.Run(s.name, func(t *testing.T) {
			root := probetest.Tree(t, s.files...)
			f := find(probe.Host{Root: root, Env: strings.Split("GOARCH=amd64;"+s.env, ";")})
			got := strings.TrimRight(strings.TrimPrefix(f.Path, root)+", "+f.Source+", "+f.Version, ", ")
			if got != s.want {
				t.Errorf("found %q, want %q", got, s.want)
			}
			rejected := strings.ReplaceAll(fmt.Sprint(f.Rejected), root, "")
			if rejected != "["+s.rejected+"]" {
				t.Errorf("rejected %s, want [%s]", rejected, s.rejected)
			}
		})
	}
}

func TestToolkit(t *testing.T) {
	three := []string{"a/bin/nvcc", "b/bin/nvcc", "usr/local/cuda/bin/nvcc", `usr/local/cuda/version.json={"cuda":{"version":"13.0.1"}}`}
	const wheel = "v/lib/python3.12/site-packages/nvidia/"
	runSearches(t, probe.Host.Toolkit, []search{
		{name: "nothing", files: []string{"usr/include/linux/cuda.h"}},
		{"CUDA_HOME wins", three, "CUDA_HOME=/a/;CUDA_PATH=/b;PATH=/b/bin", "/a, CUDA_HOME", ""},
		{"CUDA_PATH", three, "CUDA_PATH=/b;PATH=/a/bin", "/b, CUDA_PATH", ""},
		{"nvcc", three, "PATH=/bin:/a/bin", "/a, nvcc on PATH", ""},
		{"empty", three, "CUDA_HOME=", "/usr/local/cuda, usual place, 13.0.1", "CUDA_HOME is set but empty"},
		{"missing is not replaced", three, "CUDA_HOME=/c", "", "/c (CUDA_HOME) does not exist"},
		{"wrong is not replaced", three, "CUDA_HOME=/a/bin", "", "/a/bin (CUDA_HOME) holds no nvcc, cuda.h, libcudart or libcufile"},
		{"no nvcc", []string{"a/include/cuda.h=#define CUDA_VERSION 12080"}, "CUDA_HOME=/a", "/a, CUDA_HOME, 12.8", ""},
		{"link to nvcc", []string{"k/bin/nvcc", "k/version.txt=CUDA Version 10.2.89", "bin/nvcc->../k/bin/nvcc"}, "PATH=/bin", "/k, nvcc on PATH, 10.2.89", ""},
		{"ccache", []string{"a/bin/nvcc", "bin/ccache", "c/c/nvcc->../../bin/ccache"}, "PATH=/c/c:/a/bin", "/a, nvcc on PATH", ""},
		{"side by side", []string{"usr/local/cuda-12.9/bin/nvcc", "usr/local/cuda-12.10/bin/nvcc", "usr/local/cuda-9.2/bin/nvcc", "usr/local/cuda-13.0/doc"},
			"", "/usr/local/cuda-12.10, usual place", "/usr/local/cuda-13.0 (usual place) holds no nvcc, cuda.h, libcudart or libcufile"},
		{"Debian", []string{"usr/lib/x86_64-linux-gnu/libcudart.so.11.8.89"}, "", "/usr, distribution package, 11.8.89", ""},
		{"conda", []string{"e[1]/targets/x86_64-linux/include/cuda.h"}, "CONDA_PREFIX=/e[1]", "/e[1], CONDA_PREFIX", ""},
		{"flags", []string{"a/lib64/libcufile.so"}, "LDFLAGS=-L /a/lib64", "/a, LDFLAGS", ""},
		{"wheel", []string{wheel + "cu13/lib/libcudart.so.13"}, "VIRTUAL_ENV=/v", "/" + wheel + "cu13, pip wheel", ""},
	})
}

func TestCuFile(t *testing.T) {
	const so, wheel = "/libcufile.so.0", "/v/lib/python3.12/site-packages/nvidia/"
	many := []string{"/a/lib64" + so, "/my lib" + so, "/usr/local/cuda/lib64" + so, "/usr/lib64" + so}
	runSearches(t, func(h probe.Host) probe.Find { return h.Library("cufile") }, []search{
		{name: "nothing", files: []string{"usr/lib/libcufile_rdma.so.1"}},
		{"installer", []string{"k/lib64->targets/x86_64-linux/lib", "k/targets/x86_64-linux/lib/libcufile.so.1.15.1", "k/targets/x86_64-linux/lib" + so + "->libcufile.so.1.15.1"},
			"CUDA_HOME=/k", "/k/lib64" + so + ", CUDA_HOME, 1.15.1", ""},
		{"arm64", []string{"k/targets/x86_64-linux/lib" + so, "k/targets/sbsa-linux/lib" + so}, "CUDA_HOME=/k;GOARCH=arm64", "/k/targets/sbsa-linux/lib" + so + ", CUDA_HOME", ""},
		{"wheel beside a toolkit without it", []string{"k/bin/nvcc", wheel + "cufile/lib" + so, "v/bin/python3"}, "CUDA_HOME=/k;PATH=/v/bin", wheel + "cufile/lib" + so + ", pip wheel", ""},
		{"ld.so.conf", []string{"etc/ld.so.conf=include ld.so.conf.d/*.conf\ninclude /etc/ld.so.conf", "etc/ld.so.conf.d/x.conf=# x\n/x # y", "x" + so}, "", "/x" + so + ", system folder", ""},
		{"quoted -L", many, `CUDA_HOME=/a;LDFLAGS=-s -L"/my lib"`, "/my lib" + so + ", LDFLAGS", ""},
		{"rpath", many, `CGO_LDFLAGS=-Wl,-O1,-rpath,/none:/my\ lib`, "/my lib" + so + ", CGO_LDFLAGS", ""},
		{"-L in CC", many, "CC=gcc -L/a/lib64", "/a/lib64" + so + ", CC", ""},
		{"named toolkit before the loader", many, "CUDA_HOME=/a;LD_LIBRARY_PATH=/my lib", "/a/lib64" + so + ", CUDA_HOME", ""},
		{"loader before a guess", many, "LD_LIBRARY_PATH=/my lib", "/my lib" + so + ", LD_LIBRARY_PATH", ""},
		{"override", many, "CUDA_HOME=/a;PENSTOCK_CUFILE_LIBRARY=/my lib" + so, "/my lib" + so + ", PENSTOCK_CUFILE_LIBRARY", ""},
		{"wrong override", many, "PENSTOCK_CUFILE_LIBRARY=/no.so", "", "/no.so (PENSTOCK_CUFILE_LIBRARY) does not exist"},
		{"broken link", []string{"x" + so + "->gone", "usr/lib64" + so}, "LD_LIBRARY_PATH=/x", "/usr/lib64" + so + ", system folder", "/x" + so + " (LD_LIBRARY_PATH) is a broken link"},
	})
}

func TestDriver(t *testing.T) {
	runSearches(t, func(h probe.Host) probe.Find { return h.Library("cuda") }, []search{
		{"container", []string{"usr/local/nvidia/lib64/libcuda.so.580.65.06", "usr/local/nvidia/lib64/libcuda.so.1->libcuda.so.580.65.06"},
			"", "/usr/local/nvidia/lib64/libcuda.so.1, driver folder, 580.65.06", ""},
		{"WSL", []string{"usr/lib/wsl/lib/libcuda.so.1"}, "", "/usr/lib/wsl/lib/libcuda.so.1, driver folder", ""},
		{"link to a stub", []string{"k/stubs/libcuda.so", "x/libcuda.so.1->../k/stubs/libcuda.so"}, "LD_LIBRARY_PATH=/x",
			"", "/x/libcuda.so.1 (LD_LIBRARY_PATH) is a link stub, which cannot be run"},
	})
}

func TestOtherLibrariesComeFromTheSystemFirst(t *testing.T) {
	runSearches(t, func(h probe.Host) probe.Find { return h.Library("uring") }, []search{
		{"conda", []string{"e/bin/nvcc", "e/lib/liburing.so.2", "usr/lib64/liburing.so.2"}, "CUDA_HOME=/e;CONDA_PREFIX=/e", "/usr/lib64/liburing.so.2, system folder", ""},
	})
}

func TestROCm(t *testing.T) {
	runSearches(t, probe.Host.ROCm, []search{
		{name: "leftover", files: []string{"opt/rocm/share/doc"}, env: "ROCM_PATH=/none"},
		{"installed", []string{"opt/rocm/.info/version=6.2.0-66"}, "", "/opt/rocm, usual place, 6.2.0", ""},
		{"hipcc", []string{"r/bin/hipcc"}, "PATH=/r/bin", "/r, hipcc on PATH", ""},
	})
}

func TestLibraryForAnotherProcessor(t *testing.T) {
	root := t.TempDir()
	probetest.Library(t, filepath.Join(root, "usr/lib/libx.so"), "int x;")
	other := map[string]string{"amd64": "arm64", "arm64": "amd64"}[runtime.GOARCH]
	if f := (probe.Host{Root: root, Env: []string{"GOARCH=" + other}}).Library("x"); f.Found() || !strings.Contains(fmt.Sprint(f.Rejected), "not "+other) {
		t.Errorf("got %+v", f)
	}
}

func TestCuFileLibraries(t *testing.T) {
	root := probetest.Tree(t, "a/lib/libcufile.so.1.2.3", "a/lib/libcufile.so.0->libcufile.so.1.2.3", "b/libcufile.so.0")
	for _, name := range []string{"PENSTOCK_CUFILE_LIBRARY", "LDFLAGS", "CGO_LDFLAGS"} {
		t.Setenv(name, "")
	}
	t.Setenv("CUDA_HOME", root+"/a")
	t.Setenv("LD_LIBRARY_PATH", root+"/b:"+root+"/a/lib:"+os.Getenv("LD_LIBRARY_PATH"))
	got, want := probe.CuFileLibraries(), []string{root + "/a/lib/libcufile.so.0", root + "/b/libcufile.so.0"}
	if len(got) < 2 || !slices.Equal(got[:2], want) {
		t.Errorf("got %q, want it to begin with %q", got, want)
	}
}
