//go:build linux

package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
	"github.com/penstock-go/penstock/internal/testkit/probetest"
	"github.com/penstock-go/penstock/internal/tool/report"
)

// checkOps runs `penstock check --json` in dir, and makes sure of what every report promises.
func checkOps(t *testing.T, dir string, settings ...string) map[string]report.Op {
	t.Helper()
	scratch := t.TempDir()
	before, _ := os.ReadDir(dir)
	cmd := exec.Command("penstock", "check", "--json")
	cmd.Dir = dir
	cmd.Env = append(append(cmd.Environ(), "TMPDIR="+scratch), settings...)
	output, err := cmd.Output()
	var r report.Report
	if err != nil || json.Unmarshal(output, &r) != nil || len(r.Ops) != len(opTrials) {
		t.Fatalf("%v: %s", err, output)
	}
	ops := map[string]report.Op{}
	for _, op := range r.Ops {
		if op.Built == nil || op.Usable == nil || *op.Built != opTrials[op.Name].Built || *op.Usable && !*op.Built {
			t.Fatalf("%s is not as built: %s", op.Name, output)
		}
		if *op.Usable != (op.Reason == "") || *op.Usable != (op.Remedy == "") {
			t.Errorf("%s should have a reason and a remedy unless it is usable: %s", op.Name, output)
		}
		ops[op.Name] = op
	}
	after, _ := os.ReadDir(dir)
	if left, _ := os.ReadDir(scratch); len(left) > 0 || len(after) != len(before) {
		t.Errorf("left behind: %v in TMPDIR, %v in the working directory", left, after)
	}
	return ops
}

func TestCheckWithNoCompilerAndNoDriver(t *testing.T) {
	ops := checkOps(t, t.TempDir(), "CC=nonesuch", cuda.LibraryEnv+"=/no/such/libcuda.so.1")
	if op := ops["cuda"]; *op.Usable || cuda.Built && !strings.Contains(op.Reason, "/no/such/libcuda.so.1") {
		t.Errorf("cuda: %+v", op)
	}
	if op := ops["async_io"]; op.Compatible {
		t.Error("async_io is compatible without a compiler")
	} else if !*op.Usable {
		testkit.Lacks(t, testkit.KernelAIO, "%s", op.Reason)
	}
}

func TestCheckFindsTheCauseOfAMissingLibcufileWithoutACompiler(t *testing.T) {
	if !cufile.Built {
		testkit.Lacks(t, testkit.GDSOp, "it is left out of this build")
	}
	cudadouble.Need(t)
	dir := t.TempDir()
	probetest.Library(t, dir+"/libcufile.so.0", "int absent(void); int cuFileDriverOpen(void) { return absent(); }")
	ops := checkOps(t, dir, "CC=nonesuch", "PENSTOCK_CUFILE_LIBRARY=/no/such/libcufile.so.0")
	if op := ops["gds"]; !strings.Contains(op.Reason, "PENSTOCK_CUFILE_LIBRARY") || !strings.HasPrefix(op.Remedy, "Correct or unset it.") {
		t.Errorf("with a wrong path: %+v", op)
	}
	ops = checkOps(t, dir, "CC=nonesuch", "PENSTOCK_CUFILE_LIBRARY="+dir+"/libcufile.so.0")
	if op := ops["gds"]; !strings.Contains(op.Reason, "undefined symbol: absent") || strings.Contains(op.Remedy, "gdscheck") {
		t.Errorf("with a library that does not load: %+v", op)
	}
}

func TestCheckOutlivesADriverThatAborts(t *testing.T) {
	if !cuda.Built {
		testkit.Lacks(t, testkit.CUDAOp, "it is left out of this build")
	}
	dir := t.TempDir()
	probetest.Library(t, dir+"/libcuda.so.1", "#include <stdlib.h>\n__attribute__((constructor)) static void start(void) { abort(); }")
	op := checkOps(t, dir, cuda.LibraryEnv+"=./libcuda.so.1")["cuda"]
	if *op.Usable || !strings.Contains(op.Reason, "crashed") {
		t.Errorf("cuda: %+v", op)
	}
}

func TestABuildWithoutCUDAIsNotTakenForNoGPU(t *testing.T) {
	err := &cuda.UnavailableError{Reason: cuda.ErrBuild}
	driver := t.TempDir() + "/libcuda.so.1"
	t.Setenv(cuda.LibraryEnv, driver)
	if !meansNoGPU(err) {
		t.Error("without a driver, host memory is the right choice")
	}
	probetest.Library(t, driver, "int cuInit(void) { return 0; }")
	if meansNoGPU(err) {
		t.Error("there is a driver, and the build is what keeps the command from it")
	}
}

func TestABadDriverIsNotTakenForNoGPU(t *testing.T) {
	if !cuda.Built {
		testkit.Lacks(t, testkit.CUDAOp, "it is left out of this build")
	}
	driver := t.TempDir() + "/libcuda.so.1"
	probetest.Library(t, driver, "int cuInit(void) { return 0; }")
	expect := func(want string) {
		t.Helper()
		cmd := exec.Command("penstock", "load", driver)
		cmd.Env = append(cmd.Environ(), cuda.LibraryEnv+"="+driver)
		output, _ := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != 1 || !regexp.MustCompile(want).Match(output) || strings.Contains(string(output), "no GPU") {
			t.Errorf("%v: %s", cmd.ProcessState, output)
		}
	}
	expect("libcuda.so.1 is too old.* Upgrade the driver")
	testkit.Check(t, os.Truncate(driver, 4096))
	expect("libcuda.so.1 is truncated")
}
