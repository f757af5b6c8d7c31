//go:build linux

package probe_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/internal/testkit/probetest"
	"github.com/penstock-go/penstock/probe"
)

func TestEmbeddedDeclarationsAreCurrent(t *testing.T) {
	for _, library := range []string{"cuda", "cufile"} {
		dir := "../csrc/" + library
		if probe.Declarations(library) != probetest.Read(t, dir+"/abi.h")+probetest.Read(t, dir+"/abi_check.h") {
			t.Errorf("%s has changed: run `go generate ./probe`", dir)
		}
	}
}

func TestABIOfEveryInstalledRelease(t *testing.T) {
	probetest.Prefix(t, "cufile-1.7")
	probetest.Prefix(t, "cufile-1.13")
	prefixes, _ := filepath.Glob(filepath.Dir(probetest.Prefix(t, "cufile-1.17")) + "/cufile-*")
	for _, prefix := range prefixes {
		c := compiler(t, "CUDA_HOME="+prefix, "CFLAGS=-std=c99 -Wall -Werror")
		for _, library := range []string{"cuda", "cufile"} {
			abi := c.CheckABI(t.Context(), library)
			if abi.Unchecked != nil || len(abi.Mismatches) > 0 || !abi.Trial.OK() || !strings.HasPrefix(abi.Header.Path, prefix) {
				t.Errorf("%s in %s: %+v", library, prefix, abi)
			}
		}
	}
}

func TestABIErrorPlantedInOurDeclarations(t *testing.T) {
	for _, version := range []string{"1.7", "1.13", "1.17"} {
		c := compiler(t, "CUDA_HOME="+probetest.Prefix(t, "cufile-"+version))
		for _, e := range []struct{ library, right, wrong, want string }{
			{"cufile", "off_t file_offset, buffer_offset", "off_t buffer_offset, file_offset", "layout of CUfileIOParams_t.u.batch.file_offset"},
			{"cufile", "PCF_MODE_BATCH = 1", "PCF_MODE_BATCH = 0", "[value of CUFILE_BATCH]"},
			{"cuda", "(pcu_event, pcu_stream)", "(pcu_stream, pcu_event)", "[cuEventRecord has another signature]"},
		} {
			abi := c.CheckDeclarations(t.Context(), e.library, strings.Replace(probe.Declarations(e.library), e.right, e.wrong, 1))
			if !strings.Contains(fmt.Sprint(abi.Mismatches), e.want) || abi.Unchecked != nil {
				t.Errorf("%s with %q: %+v", version, e.wrong, abi)
			}
		}
	}
}

func TestABIErrorPlantedInTheHeader(t *testing.T) {
	for _, e := range []struct{ version, library, right, wrong, want string }{
		{"1.7", "cufile", "CUFILE_BATCH = 1", "CUFILE_BATCH = 2", "value of CUFILE_BATCH"},
		{"1.13", "cufile", "cuFileGetVersion(int", "cuFileGetVersion(long", "signature of cuFileGetVersion"},
		{"1.17", "cufile", "off_t file_offset;", "int more; off_t file_offset;", "size of CUfileIOParams_t"},
		{"1.17", "cufile", "cookie", "biscuit", "member named 'cookie'"},
		{"1.17", "cuda", "char bytes[16]", "char bytes[20]", "CUuuid has another layout"},
	} {
		toolkit := probetest.EditedToolkit(t, "cufile-"+e.version, e.library+".h", e.right, e.wrong)
		abi := compiler(t, "CUDA_HOME="+toolkit).CheckABI(t.Context(), e.library)
		if !strings.Contains(fmt.Sprint(abi.Mismatches), e.want) {
			t.Errorf("%+v: %+v", e, abi)
		}
	}
}

func TestABIWithoutAVerdict(t *testing.T) {
	expect := func(root, library, want string) {
		t.Helper()
		c, err := probe.Host{Root: root, Env: probetest.Env(t, "CUDA_HOME=/")}.Compiler(t.Context())
		if abi := c.CheckABI(t.Context(), library); err != nil || len(abi.Mismatches) > 0 || !strings.Contains(fmt.Sprint(abi.Unchecked), want) {
			t.Errorf("%v, %+v; want %q", err, abi, want)
		}
	}
	expect(t.TempDir(), "cufile", "cufile.h is not installed")
	expect(t.TempDir(), "z", "no declarations")
	// As in a release from before the function.
	expect(probetest.EditedToolkit(t, "cufile-1.7", "cuda.h", "cuEventRecord", "cuOther"), "cuda", "cannot be compared")
	expect(probetest.EditedToolkit(t, "cufile-1.7", "cufile.h", "<cuda.h>", "<no_cuda.h>"), "cufile", "does not compile")
}

func TestABIAcrossWheels(t *testing.T) {
	source := probetest.EditedToolkit(t, "cufile-1.13", "", "", "")
	const site = "lib/python3.12/site-packages/nvidia/"
	venv := probetest.Tree(t, site+"cufile/lib/libcufile.so.0->"+source+"/lib/libcufile.so.0", site+"cuda_runtime/include/x", site+"cufile/include/x")
	for name, wheel := range map[string]string{"cufile.h": "cufile", "cuda.h": "cuda_runtime"} {
		if err := os.Rename(source+"/include/"+name, filepath.Join(venv, site, wheel, "include", name)); err != nil {
			t.Fatal(err)
		}
	}
	c, err := probe.Host{Root: venv, Env: probetest.Env(t, "VIRTUAL_ENV=/")}.Compiler(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	trial, find := c.HasFunction(t.Context(), "cuFileDriverOpen", "cufile")
	if !trial.OK() || find.Source != "pip wheel" {
		t.Errorf("%+v: %v", find, trial)
	}
	if abi := c.CheckABI(t.Context(), "cufile"); abi.Unchecked != nil || !abi.Trial.OK() || abi.Header.Source != "pip wheel" {
		t.Errorf("%+v", abi)
	}
}
