package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"penstock": main, "penstock-failing": failingMain})
}

// TestScripts runs the command as on a machine with no GPU, whatever this one has.
func TestScripts(t *testing.T) {
	runScripts(t, "host", cuda.LibraryEnv+"=/no/such/libcuda.so.1")
}

func runScripts(t *testing.T, folder string, variables ...string) {
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join("testdata", folder),
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, variables...)
			env.Values[scriptTest{}] = env.T()
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"flip": flip, "lacks": lacks, "mkfile": mkfile, "mkgguf": mkgguf, "mkmodel": mkmodel, "status": wantStatus},
	})
}

// scriptTest is the key under which a script keeps its test.
type scriptTest struct{}

// lacks FACILITY WHY is [testkit.Lacks], which scripts use in the place of skip.
func lacks(ts *testscript.TestScript, _ bool, args []string) {
	testkit.Lacks(ts.Value(scriptTest{}).(testing.TB), testkit.Facility(args[0]), "%s", args[1])
}

// mkfile NAME SIZE writes a file of its own data, and sets the variable sum_NAME to its SHA-256.
func mkfile(ts *testscript.TestScript, _ bool, args []string) {
	size, err := strconv.Atoi(args[1])
	ts.Check(err)
	data := make([]byte, size)
	measure.Pattern(size).Fill(data, 0)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), data, 0o644))
	ts.Setenv("sum_"+args[0], fmt.Sprintf("%x", sha256.Sum256(data)))
}

// flip NAME OFFSET changes one bit of a file. A negative offset counts from its end.
func flip(ts *testscript.TestScript, _ bool, args []string) {
	data := []byte(ts.ReadFile(args[0]))
	at, err := strconv.Atoi(args[1])
	ts.Check(err)
	data[(at+len(data))%len(data)] ^= 1
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), data, 0o644))
}

// status N PROGRAM ARG... is exec for a program that must exit with status N.
func wantStatus(ts *testscript.TestScript, _ bool, args []string) {
	if err := ts.Exec(args[1], args[2:]...); err == nil || err.Error() != "exit status "+args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}
