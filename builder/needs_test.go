//go:build linux

package builder_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/probetest"
	"github.com/penstock-go/penstock/probe"
)

func requireProgram(t *testing.T, name string) {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil {
		testkit.Lacks(t, testkit.CC, "%v", err)
	}
}

func TestABIVerdicts(t *testing.T) {
	for _, c := range []struct {
		header, right, wrong string
		compatible           bool
		reason               string
	}{
		{"cufile.h", "CUFILE_BATCH = 1", "CUFILE_BATCH = 2", false, "include/cufile.h: value of CUFILE_BATCH"},
		{"cuda.h", "char bytes[16]", "char bytes[20]", false, "needs cuda: ABI mismatch"},
		{"cufile.h", "<cuda.h>", "<no_cuda.h>", true, "ABI not checked"},
	} {
		plan, _, gds := detectGPU(t, "", "DS_BUILD_GDS=1", "CUDA_HOME="+probetest.EditedToolkit(t, "cufile-1.17", c.header, c.right, c.wrong))
		if gds.Compatible != c.compatible || (plan.Err() == nil) != c.compatible || !strings.Contains(gds.Reason, c.reason) ||
			strings.Contains(gds.Remedy, "Install libcufile") {
			t.Errorf("%s: %v\n%s", c.wrong, plan.Err(), plan.Table())
		}
	}
}

func TestVersionsAndPackages(t *testing.T) {
	requireProgram(t, "pkg-config")
	const head = ".pc=Name: x\nDescription: x\nVersion: 1.10.2w\n"
	dir := probetest.Tree(t, "my inc/answer.h=int answer(void);", "k/include/cuda.h=#define CUDA_VERSION 12080", "lib/libanswer.so->libanswer.so.3.1",
		"answer"+head+"Cflags: -I\"${pcfiledir}/my inc\"\nLibs: -L${pcfiledir}/lib -lanswer\n", "orphan"+head+"Libs: -lnonesuch\n")
	probetest.Library(t, dir+"/lib/libanswer.so.3.1", "int answer(void) { return 42; }")
	type needs = []builder.Need
	answer := builder.PkgConfig("answer", ">= 1.9, < 2")
	for _, c := range []struct {
		setting string
		needs   needs
		reason  string
	}{
		{"", needs{answer, builder.Header("answer.h"), builder.Function("answer", "answer"), builder.LibraryVersion("answer", "~> 3.0")}, ""},
		{"", needs{builder.Header("answer.h")}, "does not compile"},
		{"", needs{builder.PkgConfig("answer", "< 1.9")}, "answer is version 1.10.2w, not < 1.9"},
		{"", needs{builder.PkgConfig("nonesuch", "")}, "pkg-config cannot supply nonesuch"},
		{"", needs{builder.PkgConfig("--help", "")}, "not the name"},
		{"", needs{builder.PkgConfig("orphan", "")}, "-lnonesuch"},
		{"PKG_CONFIG=nonesuch", needs{answer}, "PKG_CONFIG=nonesuch names no program"},
		{"LDFLAGS=-L" + dir + "/lib", needs{builder.LibraryVersion("answer", ">= 4")}, "is version 3.1, not >= 4"},
		{"", needs{builder.LibraryVersion("nonesuch", ">= 1")}, "libnonesuch was not found"},
		{"CUDA_HOME=" + dir + "/k", needs{builder.ToolkitVersion(">= 12.2")}, ""},
		{"CUDA_HOME=" + dir + "/k", needs{builder.ToolkitVersion(">= 13")}, "is version 12.8, not >= 13"},
		{"CUDA_HOME=" + dir, needs{builder.ToolkitVersion("")}, "no CUDA toolkit"},
	} {
		plan := builder.Detect(t.Context(), probe.Host{Env: probetest.Env(t, "PKG_CONFIG_PATH="+dir, c.setting)}, &builder.Op{Name: "x", Needs: c.needs})
		if r := plan.Results[0]; r.Compatible != (c.reason == "") || plan.Err() != nil || !strings.Contains(plan.Table(), c.reason) {
			t.Errorf("want %q, got %v and\n%s", c.reason, plan.Err(), plan.Table())
		}
	}

	// The package's flags alone lead the compiler, the linker and the loader to it.
	_, target := module(t, "op.go=package main\n// #include <answer.h>\nimport \"C\"\nfunc init() { answer = int(C.answer()) }")
	plan := builder.Detect(t.Context(), probe.Host{Env: probetest.Env(t, "PKG_CONFIG_PATH="+dir)}, &builder.Op{Name: "x", Needs: needs{answer}})
	if err := plan.Build(t.Context(), target); err != nil {
		t.Fatal(err)
	}
	expectOutput(t, target.Output, "42 ")
}

func TestAMistakenDeclarationIsNotAMissingLibrary(t *testing.T) {
	for want, need := range map[string]builder.Need{
		"newest":        builder.PkgConfig("nonesuch", "newest"),
		"a need is nil": nil, "needs a macro": builder.HeaderVersion("x.h", ""), "avx1024": builder.CPU("avx1024"),
		"check for x is nil": builder.Check("x", nil),
	} {
		plan := builder.Detect(t.Context(), probe.Host{Env: probetest.Env(t)}, &builder.Op{Name: "x", Needs: []builder.Need{need}})
		if !strings.Contains(fmt.Sprint(plan.Err()), want) {
			t.Errorf("got %v, want %q", plan.Err(), want)
		}
	}
}

func TestWrongSettingsAreNamedInAWholeTable(t *testing.T) {
	root := probetest.Tree(t, "usr/local/cuda/bin/nvcc", "empty/x")
	probetest.Library(t, root+cufilePath, driverOpen)
	for setting, want := range map[string]string{
		"CUDA_HOME=":                   "CUDA_HOME is set but empty",
		"CUDA_HOME=/none":              "/none (CUDA_HOME) does not exist",
		"CUDA_HOME=/empty":             "/empty (CUDA_HOME) holds no nvcc",
		"PENSTOCK_CUDA_LIBRARY=/no.so": "Correct or unset PENSTOCK_CUDA_LIBRARY",
		"GOFLAGS=-tags=nogds":          "left out by the tag nogds",
	} {
		if plan, _, _ := detectGPU(t, root, setting); !strings.Contains(plan.Table(), want) || !strings.Contains(plan.Table(), "\ngds  ") {
			t.Errorf("%s: want %q in\n%s", setting, want, plan.Table())
		}
	}
}

func TestCXXProgramsAndOwnChecks(t *testing.T) {
	const program = "static_assert(__cplusplus >= 201703L && FROM_C + FROM_CXX == 3);\nint main() { delete new int; }"
	link := func(source string) builder.Need {
		return builder.Check("mine", func(ctx context.Context, _ probe.Host, c probe.Compiler) error { return c.Link(ctx, source) })
	}
	site := builder.Check("the site", func(_ context.Context, host probe.Host, _ probe.Compiler) error {
		if host.Getenv("SITE") == "" {
			return errors.New("SITE is not set")
		}
		return nil
	})
	for _, c := range []struct {
		setting string
		need    builder.Need
		reason  string
		trials  int
	}{
		{"", builder.CXXProgram("C++17", program, "-std=c++17"), "", 1},
		{"", builder.CXXProgram("C++17", program, "-std=c++14"), "a C++17 program does not build", 1},
		{"CXX=nonesuch", builder.CXXProgram("C++17", program), "CXX=nonesuch names no program", 0},
		{"SITE=1", site, "", 0},
		{"", site, "the site: SITE is not set", 0},
		{"", link("int main(void) { return FROM_C; }"), "", 1},
		{"", link("int main(void) { return typo; }"), "mine: probe.c", 1},
	} {
		t.Run(c.reason, func(t *testing.T) {
			t.Parallel()
			env := probetest.Env(t, "CFLAGS=-DFROM_C=1 -std=gnu11", "CXXFLAGS=-DFROM_CXX=2", c.setting)
			plan := builder.Detect(t.Context(), probe.Host{Env: env}, &builder.Op{Name: "x", Needs: []builder.Need{c.need}})
			r := plan.Results[0]
			if r.Compatible != (c.reason == "") || !strings.Contains(r.Reason, c.reason) || len(r.Trials) != c.trials || plan.Err() != nil {
				t.Errorf("got %+v, %v", r, plan.Err())
			}
		})
	}
}

func TestVersionsOfHeadersAndLibraries(t *testing.T) {
	dir := probetest.Tree(t, "lib/libabi.so->libabi.so.1.0.0", "lib/pkgconfig/abi.pc=Name: abi\nVersion: 2.0.16\n",
		"include/v.h=#define QUOTE(x) #x\n#define TEXT \"1.\" QUOTE(10) \".2-rc\"\n#define MAJOR (3U)\n#define MINOR 0x10\n"+
			"#define SUM (MAJOR * 100)\nint declared;\n")
	probetest.Library(t, dir+"/lib/libabi.so.1.0.0", "int abi;")
	for _, c := range []struct {
		need           builder.Need
		reason, remedy string
	}{
		{builder.HeaderVersion("v.h", "= 1.10.2", "TEXT"), "", ""},
		{builder.HeaderVersion("v.h", "= 3.16", "MAJOR", "MINOR"), "", ""},
		{builder.HeaderVersion("v.h", ">= 4", "MAJOR"), "<v.h> is version 3, not >= 4", "a version that is >= 4"},
		{builder.HeaderVersion("v.h", ">= 4", "MAJOR", "PATCH"), "does not define PATCH", "a version that is >= 4"},
		{builder.HeaderVersion("v.h", ">= 4", "SUM"), "neither a string nor a number", ">= 4"},
		{builder.HeaderVersion("none.h", ">= 4", "MAJOR"), "<none.h> does not compile", "Install it."},
		{builder.LibraryVersion("abi", "= 2.0.16"), "", ""},
		{builder.LibraryVersion("abi", ">= 2.1"), "is version 2.0.16", "a version that is >= 2.1"},
	} {
		host := probe.Host{Env: probetest.Env(t, "CFLAGS=-I"+dir+"/include", "LDFLAGS=-L"+dir+"/lib")}
		r := builder.Detect(t.Context(), host, &builder.Op{Name: "x", Needs: []builder.Need{c.need}, Remedy: "Install it."}).Results[0]
		if r.Compatible != (c.reason == "") || !strings.Contains(r.Reason, c.reason) || !strings.Contains(r.Remedy, c.remedy) {
			t.Errorf("want %q and %q, got %q and %q", c.reason, c.remedy, r.Reason, r.Remedy)
		}
	}
}

func TestRemediesStartWithTheLikeliestCause(t *testing.T) {
	own := &builder.Op{Name: "own", Needs: []builder.Need{builder.Header("nonesuch.h")}, Remedy: "Get it.",
		Packages: probe.Packages{probe.Debian: "libown-dev", probe.RedHat: "own-devel"}}
	old := &builder.Op{Name: "old", Needs: []builder.Need{builder.HeaderVersion("stdio.h", "> 99999", "BUFSIZ")},
		Packages: own.Packages, VersionRemedy: "Build it from source."}
	for _, c := range []struct {
		op                       *builder.Op
		release, setting, remedy string
	}{
		{own, "ID=ubuntu", "CUDA_HOME=/wrong", "Run `apt install libown-dev`."},
		{own, "ID=\"rocky\"\nID_LIKE=\"rhel fedora\"", "", "Run `dnf install own-devel`."},
		{own, "ID=alpine", "", "Get it."},
		{own, "ID=alpine", "PATH=/none", "Run `apk add build-base`."},
		{own, "ID=alpine", "CC=nonesuch", "Correct or unset CC."},
		{own, "ID=alpine", "LDFLAGS=-lnonesuch", "Correct or unset LDFLAGS."},
		{old, "ID=debian", "", "Build it from source."},
		{&builder.Op{Name: "kernel", Requires: []*builder.Op{&builder.CUDA}, Needs: own.Needs}, "", "CUDA_HOME=/wrong", "Correct or unset CUDA_HOME."},
		{&builder.GDS, "", "PENSTOCK_CUFILE_LIBRARY=/wrong", "Correct or unset PENSTOCK_CUFILE_LIBRARY."},
		{&builder.GDS, "", "PENSTOCK_CUFILE_LIBRARY=/usr/lib64/libcuda.so.1", "Correct or unset PENSTOCK_CUFILE_LIBRARY."},
		{&builder.CUDA, "", "PENSTOCK_CUDA_LIBRARY=/wrong", "Correct or unset PENSTOCK_CUDA_LIBRARY."},
	} {
		root := probetest.Tree(t, "etc/os-release="+c.release)
		probetest.Library(t, root+"/usr/lib64/libcuda.so.1", "int cuInit;")
		results := builder.Detect(t.Context(), probe.Host{Root: root, Env: probetest.Env(t, c.setting)}, c.op).Results
		if r := results[len(results)-1]; !strings.HasPrefix(r.Remedy, c.remedy) {
			t.Errorf("%s with %q on %q: got %q, want %q", c.op.Name, c.setting, c.release, r.Remedy, c.remedy)
		}
	}
}
