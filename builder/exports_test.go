//go:build linux

package builder_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/internal/testkit/probetest"
	"github.com/penstock-go/penstock/probe"
)

func TestExportsBuildThroughShellAndMake(t *testing.T) {
	t.Parallel()
	requireProgram(t, "make")
	dir, _ := module(t, strings.Replace(cgoFile, "C.answer()", "C.answer() + C.MORE", 1),
		"Makefile=by-make:\n\teval \"$$(cat plan.sh)\" && go build -o $@ .\n")
	library := dir + "/my libs #1/libanswer.so"
	probetest.Library(t, library, "int answer(void) { return 42; }")
	env := probetest.Env(t, `LDFLAGS=-L"`+dir+`/my libs #1"`, "CFLAGS=-DMORE=\"'a'\" -DUNUSED='$HOME `false`'", "GOFLAGS=-buildvcs=false -tags=mine")
	exports, err := builder.Detect(t.Context(), probe.Host{Env: env}, &answerOp).Exports()
	if err != nil || !strings.Contains(exports, "-buildvcs=false -tags=mine,answer") {
		t.Fatal(err, exports)
	}
	if err := os.WriteFile(dir+"/plan.sh", []byte(exports), 0o600); err != nil {
		t.Fatal(err)
	}
	run := func(args ...string) string {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir, cmd.Env = dir, probetest.Env(t)
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%q: %v\n%s\n%s", args, err, out, exports)
		}
		return string(out)
	}
	after := run("sh", "-ec", ". ./plan.sh; go build -o by-sh .; env")
	run("make")
	expectOutput(t, dir+"/by-sh", "139 "+library)
	expectOutput(t, dir+"/by-make", "139 "+library)
	if !strings.Contains(after, "-DUNUSED=$HOME `false`") {
		t.Errorf("the shell expanded a value:\n%s", exports)
	}

	again, err := builder.Detect(t.Context(), probe.Host{Env: strings.Split(after, "\n")}, &answerOp).Exports()
	if err != nil || strings.Count(again, "FINGERPRINT") != 1 {
		t.Errorf("planned again in that shell: %v\n%s", err, again)
	}
}

func TestNoExportsForAPlanThatFails(t *testing.T) {
	plan := builder.Detect(t.Context(), probe.Host{Env: []string{"DS_BUILD_OPS=1"}}, &answerOp)
	if text, err := plan.Exports(); err == nil || text != "" {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestOnlyAChangedToolkitForcesARebuild(t *testing.T) {
	t.Parallel()
	dir, target := module(t, "op.go=package main\n// #include <cuda.h>\nimport \"C\"\nfunc init() { answer = C.CUDA_VERSION }")
	toolkit := probetest.Tree(t, "include/cuda.h=#define CUDA_VERSION 12080\n", `cc=#!/bin/sh
case "$*" in *cgo2.c*) echo >>`+dir+`/compiles;; esac
exec gcc "$@"`)
	env := probetest.Env(t, "CUDA_HOME="+toolkit, "CFLAGS=-I"+toolkit+"/include", "CC="+toolkit+"/cc")
	op := builder.Op{Name: "x", Needs: []builder.Need{builder.ToolkitVersion(">= 12"), builder.Header("cuda.h")}}
	build := func(want string) (compiles int) {
		t.Helper()
		if err := builder.Detect(t.Context(), probe.Host{Env: env}, &op).Build(t.Context(), target); err != nil {
			t.Fatal(err)
		}
		expectOutput(t, target.Output, want)
		return len(probetest.Read(t, dir+"/compiles"))
	}
	if first, second := build("12080 "), build("12080 "); first != second {
		t.Errorf("an unchanged toolkit took %d more compiles", second-first)
	}
	// In place, so that no flag changes, and by so little that the toolkit's version does not either.
	if err := os.WriteFile(toolkit+"/include/cuda.h", []byte("#define CUDA_VERSION 12081 \n"), 0o600); err != nil {
		t.Fatal(err)
	}
	build("12081 ")
}
