//go:build linux && cgo && !nocuda

package cuda_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/testkit"
)

// installed lists a file in each CUDA installation that the tests were given.
func installed(t *testing.T, file string) []string {
	t.Helper()
	root := os.Getenv("PENSTOCK_TEST_PREFIXES")
	found, err := filepath.Glob(filepath.Join(root, "*/targets/*", file))
	if root == "" || len(found) == 0 || err != nil {
		testkit.Lacks(t, testkit.CuFile, "PENSTOCK_TEST_PREFIXES=%q has no %s", root, file)
	}
	return found
}

func checkSyntax(t *testing.T, dir, header, source string) (string, error) {
	t.Helper()
	cc := exec.CommandContext(t.Context(), "cc", "-Wall", "-Wextra", "-Werror", "-fsyntax-only",
		"-I", dir, "-isystem", filepath.Dir(header), "-xc", "-")
	cc.Dir = dir
	cc.Stdin = strings.NewReader("#include \"abi_check.h\"\n" + source)
	out, err := cc.CombinedOutput()
	return string(out), err
}

func TestDeclarationsAgreeWithTheHeaders(t *testing.T) {
	constants := map[string]int{
		"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR":                int(cuda.ComputeCapabilityMajor),
		"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR":                int(cuda.ComputeCapabilityMinor),
		"CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM": int(cuda.UsesHostPointers),
		"CU_MEMORYTYPE_HOST":   int(cuda.MemoryHost),
		"CU_MEMORYTYPE_DEVICE": int(cuda.MemoryDevice),
		"CU_STREAM_LEGACY":     int(cuda.StreamLegacy),
		"CU_STREAM_PER_THREAD": int(cuda.StreamPerThread),
	}
	for code, name := range cuda.ResultNames {
		constants[name] = int(code)
	}
	var source strings.Builder
	for name, value := range constants {
		fmt.Fprintf(&source, "_Static_assert((size_t)%s == %d, %[1]q);\n", name, value)
	}
	for _, header := range installed(t, "include/cuda.h") {
		if out, err := checkSyntax(t, ".", header, source.String()); err != nil {
			t.Errorf("%s: %v\n%s", header, err, out)
		}
	}
}

func TestTheCheckCatchesMistakes(t *testing.T) {
	header := installed(t, "include/cuda.h")[0]
	for _, mistake := range []struct{ right, wrong, want string }{
		{"X(CU_EVENT_DISABLE_TIMING, 2)", "X(CU_EVENT_DISABLE_TIMING, 4)", "another value"},
		{"bytes[16]", "bytes[12]", "another layout"},
		{"(pcu_event, pcu_stream)", "(pcu_stream, pcu_event)", "cuEventRecord has another signature"},
		{"(pcu_stream, pcu_result, void *)", "(pcu_stream, void *)", "CUstreamCallback has another signature"},
		{"cuMemAlloc_v2", "cuMemAlloc", "later version"},
	} {
		dir := t.TempDir()
		for _, name := range []string{"abi.h", "abi_check.h"} {
			text, err := os.ReadFile(name)
			ok(t, err)
			ok(t, os.WriteFile(filepath.Join(dir, name), []byte(strings.Replace(string(text), mistake.right, mistake.wrong, 1)), 0o600))
		}
		if out, err := checkSyntax(t, dir, header, ""); err == nil || !strings.Contains(out, mistake.want) {
			t.Errorf("with %s: %v\n%s", mistake.wrong, err, out)
		}
	}
}
