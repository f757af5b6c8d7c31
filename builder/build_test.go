//go:build linux

package builder_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/internal/testkit/probetest"
	"github.com/penstock-go/penstock/probe"
)

const (
	mainFile = "main.go=package main\nvar path, answer = \"\", -1\nfunc main() { print(answer, \" \", path) }"
	// It has no #cgo line: the plan links what the op needs.
	cgoFile = "op.go=//go:build answer\n\npackage main\n// int answer(void);\nimport \"C\"\nfunc init() { answer = int(C.answer()) }"
	// spy is a -toolexec program that logs each link, and holds it up while the file "stall" exists.
	spy = "spy=#!/bin/sh\ncd=$(dirname \"$0\")\ncase \"$1 $2\" in */link\\ -V*) ;; */link\\ *) echo >>\"$cd/links\"\n" +
		"if [ -e \"$cd/stall\" ]; then while [ -e \"$cd/stall\" ]; do sleep 0.05; done; exit 1; fi;; esac\nexec \"$@\""
)

var answerOp = builder.Op{
	Name: "answer", Needs: []builder.Need{builder.Function("answer", "answer")},
	TagOn: "answer", Package: ".", PathVariable: "main.path",
}

func module(t *testing.T, files ...string) (dir string, target builder.Target) {
	t.Helper()
	dir = probetest.Tree(t, append(files, "go.mod=module example.com/m\ngo 1.26", mainFile, spy)...)
	return dir, builder.Target{Dir: dir, Package: ".", Output: dir + "/bin/m", Flags: []string{"-buildvcs=false"}}
}

func expectOutput(t *testing.T, program, want string) {
	t.Helper()
	cmd := exec.Command(program)
	cmd.Env = []string{}
	if got, err := cmd.CombinedOutput(); err != nil || string(got) != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestBuildWithALibraryInAnUnusualPlace(t *testing.T) {
	dir, target := module(t, cgoFile)
	library := dir + "/my libs/libanswer.so"
	probetest.Library(t, library, "int answer(void) { return 42; }")
	for setting, want := range map[string]string{`LDFLAGS=-L"` + dir + `/my libs"`: "42 " + library, "CC=nonesuch": "-1 "} {
		plan := builder.Detect(t.Context(), probe.Host{Env: probetest.Env(t, setting)}, &answerOp)
		if err := plan.Build(t.Context(), target); err != nil {
			t.Fatal(err)
		}
		expectOutput(t, target.Output, want)
	}
}

func TestConfirmCatchesWhatTrialsMiss(t *testing.T) {
	dir, target := module(t, strings.Replace(cgoFile, "int answer(void);", "#include <nonesuch.h>", 1))
	op := answerOp
	op.Needs = nil
	plan := builder.Detect(t.Context(), probe.Host{Env: probetest.Env(t)}, &op)
	if err := plan.Build(t.Context(), target); err == nil || !strings.Contains(err.Error(), "nonesuch.h") {
		t.Errorf("want the compiler's words, got %v", err)
	}
	plan.Confirm(t.Context(), dir)
	if r := plan.Results[0]; r.Compatible || !strings.Contains(r.Reason, "nonesuch.h") {
		t.Errorf("got %+v", r)
	}
	if err := plan.Build(t.Context(), target); err != nil {
		t.Error(err)
	}
}

func TestEightBuildsLinkOnceAndAKilledOneDoesNoHarm(t *testing.T) {
	dir, target := module(t)
	target.Flags = append(target.Flags, "-toolexec="+dir+"/spy")
	plan := builder.Detect(t.Context(), probe.Host{Env: probetest.Env(t, "CGO_ENABLED=0")})
	links := func() int {
		log, _ := os.ReadFile(dir + "/links")
		return len(log)
	}
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			if err := plan.Build(t.Context(), target); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if links() != 1 {
		t.Fatalf("%d links, want 1", links())
	}

	target.LDFlags = []string{"-X", "main.path=new"}
	if err := os.WriteFile(dir+"/stall", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, kill := context.WithCancel(t.Context())
	wg.Go(func() {
		for links() < 2 && ctx.Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		kill()
		_ = os.Remove(dir + "/stall")
	})
	err := plan.Build(ctx, target)
	kill()
	wg.Wait()
	if err == nil {
		t.Fatal("the killed build succeeded")
	}
	expectOutput(t, target.Output, "-1 ")

	// As a builder that died with its go command would have left it.
	if err := os.MkdirAll(dir+"/bin/.m.partial-1/m", 0o700); err != nil {
		t.Fatal(err)
	}
	if err := plan.Build(t.Context(), target); err != nil {
		t.Fatal(err)
	}
	expectOutput(t, target.Output, "-1 new")
	if left, _ := filepath.Glob(dir + "/bin/.m.partial*"); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}
