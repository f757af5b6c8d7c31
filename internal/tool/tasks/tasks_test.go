//go:build linux

package tasks

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/probetest"
	"github.com/penstock-go/penstock/internal/tool/report"
	"github.com/penstock-go/penstock/probe"
)

// plainProgram leaves a mark whenever it is run, and fails on request.
const plainProgram = `main.go=package main
import "os"
func main() {
	if os.WriteFile(os.Getenv("MARK"), nil, 0o600) != nil || os.Getenv("FAIL") != "" {
		os.Exit(1)
	}
}`

const programWithTrials = `main.go=package main
import ("context"; "errors"; "os"; "github.com/penstock-go/penstock/builder"; "github.com/penstock-go/penstock/builder/check")
func main() {
	trials := map[string]check.Trial{
		"works": func(context.Context) error { return nil },
		"fails": func(context.Context) error { return errors.New("no licence. Buy one") },
		"crashes": func(context.Context) error { panic("bang") },
		"off": func(context.Context) error { return nil },
		"simd": func(context.Context) error { return nil },
	}
	var ops []*builder.Op
	for name := range trials {
		ops = append(ops, &builder.Op{Name: name})
	}
	if check.Run(context.Background(), os.Stdout, os.Args[2:], ops, trials) != nil {
		os.Exit(1)
	}
}`

// newProject enters a module that has the program and can import this one, with an op of each name.
func newProject(t *testing.T, program string, names ...string) Project {
	t.Helper()
	probetest.Env(t) // for its check that there is a compiler
	root, err := filepath.Abs("../../..")
	testkit.Check(t, err)
	requirements := strings.Replace(probetest.Read(t, root+"/go.mod"), "module github.com/penstock-go/penstock", "module example.com/m", 1)
	requirements = regexp.MustCompile(`(?m)^tool .*`).ReplaceAllString(requirements, "")
	t.Chdir(probetest.Tree(t, program, "go.sum="+probetest.Read(t, root+"/go.sum"),
		fmt.Sprintf("go.mod=%s\nrequire github.com/penstock-go/penstock v0.0.0\nreplace github.com/penstock-go/penstock => %q", requirements, root)))
	for _, name := range []string{"GOFLAGS", "DS_BUILD_OPS", "CC", "CGO_ENABLED", "CGO_CFLAGS", "CGO_CXXFLAGS", "CGO_LDFLAGS"} {
		t.Setenv(name, "")
	}
	p := Project{Package: ".", Output: "bin/m"}
	for _, name := range names {
		p.Ops = append(p.Ops, &builder.Op{Name: name, TagOn: name, Switch: "BUILD_" + strings.ToUpper(name)})
	}
	return p
}

// expectRows compares each op's "compatible built usable reason remedy" with a pattern.
func expectRows(t *testing.T, p Project, want ...string) report.Summary {
	t.Helper()
	var out strings.Builder
	var got report.Summary
	testkit.Check(t, p.Check(t.Context(), &out, CheckFlags{JSON: new(true)}))
	testkit.Check(t, json.Unmarshal([]byte(out.String()), &got))
	for i, op := range got.Ops {
		row, err := json.Marshal([]*bool{&op.Compatible, op.Built, op.Usable})
		testkit.Check(t, err)
		if text := fmt.Sprint(string(row[1:len(row)-1]), " ", op.Reason, " ", op.Remedy); !regexp.MustCompile(want[i]).MatchString(text) {
			t.Errorf("%s: got %q, want %q", op.Name, text, want[i])
		}
	}
	return got
}

func TestBuildAndCheckAProgramWithoutTrials(t *testing.T) {
	p := newProject(t, plainProgram, "in", "out")
	p.Ops[1].Needs, p.Ops[1].Purpose, p.Ops[1].SkipSwitch = []builder.Need{builder.Header("nonesuch.h")}, "fly", "SKIP_OUT"
	p.SelfTest = func(*builder.Plan) []string { return nil }
	mark := t.TempDir() + "/mark"
	t.Setenv("MARK", mark)
	unknown := func(why string) {
		t.Helper()
		if notes := expectRows(t, p, "^true,null,null", "^false,null,null").Notes; !strings.Contains(fmt.Sprint(notes), why) {
			t.Errorf("want %q in %q", why, notes)
		}
	}
	unknown("there is no bin/m")

	var out strings.Builder
	if err := p.Build(t.Context(), &out, nil); err != nil ||
		!strings.HasSuffix(out.String(), "bin/m was built without out, so it cannot fly on any machine. To build for other machines, set SKIP_OUT=1.\n") {
		t.Fatalf("%v: %s", err, &out)
	}
	testkit.Check(t, os.Remove(mark)) // which the self-test made
	expectRows(t, p, "^true,true,null", "^false,false,false .*nonesuch.h")
	if err := p.Check(t.Context(), io.Discard, CheckFlags{Require: new("in")}); !strings.Contains(fmt.Sprint(err), "no trial") {
		t.Errorf("an op that was not tried passed for usable: %v", err)
	}
	if _, err := os.Stat(mark); err == nil {
		t.Error("check ran a program that does not answer it")
	}

	t.Setenv("FAIL", "1")
	if err := p.Build(t.Context(), io.Discard, nil); err == nil {
		t.Error("a failed self-test did not fail the build")
	}
	testkit.Check(t, os.WriteFile("more.go", []byte("package main"), 0o600))
	unknown("not built from these sources")
	testkit.Check(t, Clean())
	unknown("there is no bin/m")
}

func TestCheckRunsAProgramsTrials(t *testing.T) {
	p := newProject(t, programWithTrials, "works", "fails", "crashes", "off", "untried", "simd")
	t.Setenv("BUILD_OFF", "0")
	testkit.Check(t, p.Build(t.Context(), io.Discard, nil))
	p.Ops[5].Needs = []builder.Need{builder.CPU(probe.AVX2, probe.SVE)} // no processor has both
	expectRows(t, p, "^true,true,true  $", "^true,true,false no licence Buy one.$", "^true,true,false .*crashed.*bang",
		"^true,false,false left out by BUILD_OFF=0", "^true,true,null", "^false,true,false this processor lacks")
	for list, met := range map[string]bool{"works": true, "works,fails": false, "gds-direct": false} {
		if err := p.Check(t.Context(), io.Discard, CheckFlags{Require: &list}); (err == nil) != met {
			t.Errorf("-require=%s: %v", list, err)
		}
	}
}

func TestArchitectureFlagAndMissingProject(t *testing.T) {
	p := newProject(t, plainProgram, "op")
	t.Setenv("CGO_ENABLED", "0")
	other := map[string]string{"amd64": "arm64", "arm64": "amd64"}[runtime.GOARCH]
	var out strings.Builder
	testkit.Check(t, p.Env(t.Context(), &out, &other))
	if !strings.Contains(out.String(), "export GOARCH="+other) {
		t.Errorf("env printed:\n%s", &out)
	}
	if err := p.Build(t.Context(), io.Discard, new("riscv")); err == nil {
		t.Error("an unknown architecture was taken")
	}
	if err := (Project{}).Build(t.Context(), io.Discard, nil); !strings.Contains(fmt.Sprint(err), "Configure") {
		t.Errorf("without a project: %v", err)
	}
}

func TestNVMLIsLeftOutOfABuildAgainstMusl(t *testing.T) {
	for compiler, want := range map[string]bool{"gcc": false, "musl-gcc": true} {
		t.Run(compiler, func(t *testing.T) {
			if _, err := exec.LookPath(compiler); err != nil {
				testkit.Lacks(t, "musl", "%v", err)
			}
			if plan := Penstock.plan(t.Context(), "CC="+compiler); slices.Contains(plan.Tags(), "nonvml") != want {
				t.Errorf("the tags are %q", plan.Tags())
			}
		})
	}
}

func TestMagefileNeedsNoCompiler(t *testing.T) {
	cmd := exec.Command("go", "list", "-deps", "-tags=mage", "-buildvcs=false", "-f", "{{if .CgoFiles}}{{.ImportPath}}{{end}}", "../../..")
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=1")
	if out, err := cmd.Output(); err != nil || len(out) > 0 {
		t.Errorf("%v: these use cgo:\n%s", err, out)
	}
}
