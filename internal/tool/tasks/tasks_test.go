//go:build linux

package tasks

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/internal/testkit/probetest"
)

// The program says that it has every op, and fails its self-test on request.
const program = `cmd/penstock/main.go=package main
import "os"
func main() {
	if os.Args[1] == "try" {
		println("penstock-answer: {\"Built\":true,\"Usable\":true,\"Done\":true}")
	} else if os.Getenv("FAIL") != "" {
		os.Exit(1)
	} else {
		os.Stdout.WriteString("ran " + os.Args[1])
	}
}`

func TestBuildCheckAndClean(t *testing.T) {
	t.Chdir(probetest.Tree(t, "go.mod=module example.com/m\ngo 1.26", program))
	for _, name := range []string{"GOFLAGS", "DS_BUILD_OPS", "DS_BUILD_AIO", "DS_BUILD_IO_URING", "DS_BUILD_CUDA", "DS_BUILD_GDS"} {
		t.Setenv(name, "")
	}
	t.Setenv("CC", "nonesuch")
	expect := func(want string) {
		t.Helper()
		var out strings.Builder
		if err := Check(t.Context(), &out, CheckFlags{JSON: new(true)}); err != nil || !strings.Contains(out.String(), want) {
			t.Fatalf("%v: want %q in %s", err, want, &out)
		}
	}
	expect("there is no bin/penstock")

	var out strings.Builder
	if err := Build(t.Context(), &out); err != nil || !strings.Contains(out.String(), "async_io") || !strings.Contains(out.String(), "ran selftest") {
		t.Fatalf("%v: %s", err, &out)
	}
	expect(`"built": true`)

	t.Setenv("FAIL", "1")
	if err := Build(t.Context(), &out); err == nil {
		t.Error("a failed self-test did not fail the build")
	}

	if err := os.WriteFile("cmd/penstock/more.go", []byte("package main"), 0o600); err != nil {
		t.Fatal(err)
	}
	expect("not built from these sources")

	if err := Clean(); err != nil {
		t.Fatal(err)
	}
	expect("there is no bin/penstock")
}

func TestMagefileNeedsNoCompiler(t *testing.T) {
	cmd := exec.Command("go", "list", "-deps", "-tags=mage", "-buildvcs=false", "-f", "{{if .CgoFiles}}{{.ImportPath}}{{end}}", "../../..")
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=1")
	if out, err := cmd.Output(); err != nil || len(out) > 0 {
		t.Errorf("%v: these use cgo:\n%s", err, out)
	}
}
