//go:build linux

package builder_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/internal/testkit/probetest"
	"github.com/penstock-go/penstock/probe"
)

func opWithSources(t *testing.T, name string, files ...string) *builder.Op {
	t.Helper()
	return &builder.Op{
		Name: name, Switch: "BUILD_" + strings.ToUpper(name), TagOn: name,
		Sources: &builder.Sources{FS: os.DirFS(probetest.Tree(t, files...))},
	}
}

func TestSourcesAreLinkedIn(t *testing.T) {
	dir := probetest.Tree(t, "go.mod=module example.com/m\ngo 1.26",
		"main.go=package main\n// int upper(void);\nimport \"C\"\nfunc main() { print(C.upper()) }")
	target := builder.Target{Dir: dir, Package: ".", Output: dir + "/m", Flags: []string{"-buildvcs=false"}}
	upper := opWithSources(t, "upper", "a/x.c=int lower(void), two(void); int upper(void) { return lower() + two(); }",
		"b/x.c=int two(void) { return 2; }")
	cache := dir + "/my cache"
	env := probetest.Env(t, "PENSTOCK_CACHE_DIR="+cache)
	for _, n := range []int{40, 50} {
		upper.Requires = []*builder.Op{opWithSources(t, "lower", fmt.Sprint("n.h=#define N ", n),
			"l.cc=#include <n.h>\nextern \"C\" int lower() { try { throw N; } catch (int n) { return n; } }")}
		plan := builder.Detect(t.Context(), probe.Host{Env: env}, upper)
		if err := plan.Build(t.Context(), target); err != nil {
			t.Fatal(err)
		}
		if got, err := exec.Command(target.Output).CombinedOutput(); err != nil || string(got) != fmt.Sprint(n+2) {
			t.Errorf("got %q, %v; want %d", got, err, n+2)
		}
		env = append(env, plan.Env()...) // as in a shell that took the plan's exports
	}
}

func TestVerdictsOnSources(t *testing.T) {
	const typo = "x.c=int f(void) { return first_typo; }\nint g(void) { return second_typo; }"
	bare := probetest.Tree(t, "include/cuda.h")
	for _, c := range []struct{ file, setting, reason, failure string }{
		{typo, "", "first_typo", "second_typo"},
		{typo, "BUILD_OP=0", "left out by BUILD_OP=0", ""},
		{"x.h", "", "no .c,", "no .c,"},
		{"x.cu", "CUDA_HOME=" + bare, "has no bin/nvcc", ""},
		{"x.cu", "CUDA_HOME=" + bare + " BUILD_OP=1", "has no bin/nvcc", "has no bin/nvcc"},
		{"x.cu", "CUDA_HOME=/nonesuch", "/nonesuch (CUDA_HOME) does not exist", ""},
		{"x.cc", "CXX=nonesuch", "CXX=nonesuch names no program", ""},
		{"x.c", "AR=nonesuch", "no archiver", "no archiver"},
	} {
		env := probetest.Env(t, append(strings.Fields(c.setting), "PENSTOCK_CACHE_DIR="+t.TempDir())...)
		plan := builder.Detect(t.Context(), probe.Host{Env: env}, opWithSources(t, "op", c.file))
		if r := plan.Results[0]; r.Selected || !strings.Contains(r.Reason, c.reason) || r.Remedy == "" {
			t.Errorf("%s with %q: got %+v, want %q", c.file, c.setting, r, c.reason)
		}
		if err := plan.Err(); (err == nil) != (c.failure == "") || !strings.Contains(fmt.Sprint(err), c.failure) {
			t.Errorf("%s with %q: got %v, want %q", c.file, c.setting, err, c.failure)
		}
	}
}
