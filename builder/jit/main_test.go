//go:build linux && cgo

package jit_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/builder/jit"
	"github.com/penstock-go/penstock/internal/testkit/probetest"
	"github.com/penstock-go/penstock/probe"
)

const childVariable = "JIT_TEST_SOURCES"

// spy is a compiler that logs each compile of answer.c. While the file "stall" exists, it hangs with half an object
// written. If the file "after" exists, it runs that when it is done.
const spy = `cc=#!/bin/sh
here=$(dirname "$0")
case "$*" in *"-c ./answer.c"*) ;; *) exec gcc "$@";; esac
for output; do :; done
if [ -e "$here/stall" ]; then
	echo half >"$output"; echo >>"$here/compiles"
	while [ -e "$here/stall" ]; do sleep 0.05; done
	exit 1
fi
echo >>"$here/compiles"
gcc "$@" || exit
[ ! -e "$here/after" ] || . "$here/after"`

func TestMain(m *testing.M) {
	if dir := os.Getenv(childVariable); dir != "" {
		op := &builder.Op{Name: "answer", Sources: &builder.Sources{FS: os.DirFS(dir)}}
		fmt.Println(answer(context.Background(), nil, op))
		return
	}
	m.Run()
}

// answer loads the op and reads its variable "int answer".
func answer(ctx context.Context, env []string, op *builder.Op) (int32, error) {
	library, err := jit.Load(ctx, probe.Host{Env: env}, op)
	if err != nil {
		return 0, err
	}
	address, err := library.Symbol("answer")
	if err != nil {
		return 0, err
	}
	return *(*int32)(address), nil
}

// A rig is a folder with sources in src, the spy, and a cache.
type rig struct {
	*testing.T
	dir string
	env []string
	op  *builder.Op
}

func newRig(t *testing.T, files ...string) *rig {
	t.Helper()
	dir := probetest.Tree(t, append(files, spy)...)
	op := &builder.Op{Name: "answer", Sources: &builder.Sources{FS: os.DirFS(dir + "/src")}}
	return &rig{t, dir, probetest.Env(t, "CC="+dir+"/cc", "PENSTOCK_CACHE_DIR="+dir+"/the cache"), op}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) write(name, content string) {
	r.Helper()
	r.must(os.WriteFile(r.dir+"/"+name, []byte(content), 0o700))
}

func (r *rig) compiles() int {
	log, _ := os.ReadFile(r.dir + "/compiles")
	return len(log)
}

func (r *rig) expect(want int32, compiles int) {
	r.Helper()
	if got, err := answer(r.Context(), r.env, r.op); err != nil || got != want || r.compiles() != compiles {
		r.Fatalf("got %d, %v after %d compiles; want %d after %d", got, err, r.compiles(), want, compiles)
	}
}

func (r *rig) expectError(words string) error {
	r.Helper()
	_, err := answer(r.Context(), r.env, r.op)
	if err == nil || !strings.Contains(err.Error(), words) {
		r.Fatalf("got %v, want %q in it", err, words)
	}
	return err
}

// start loads the op in another process.
func (r *rig) start() (*exec.Cmd, *strings.Builder) {
	r.Helper()
	var output strings.Builder
	cmd := exec.CommandContext(r.Context(), os.Args[0])
	cmd.Env = append([]string{childVariable + "=" + r.dir + "/src", "GORACE=atexit_sleep_ms=0"}, r.env...)
	cmd.Stdout = &output
	r.must(cmd.Start())
	return cmd, &output
}
