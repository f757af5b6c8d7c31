//go:build linux

package probe_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-go/penstock/internal/testkit/probetest"
	"github.com/penstock-go/penstock/probe"
)

func compiler(t *testing.T, settings ...string) probe.Compiler {
	t.Helper()
	c, err := probe.Host{Env: probetest.Env(t, settings...)}.Compiler(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestSettingsAsUsersTypeThem(t *testing.T) {
	dir := probetest.Tree(t, "my tools/cc=#!/bin/sh\nexec gcc \"$@\"", "inc/mine.h=#define MINE 1")
	t.Chdir(dir)
	for _, cc := range []string{"gcc", " env gcc -O1 ", dir + "/my tools/cc", `"./my tools/cc" -O1`} {
		c := compiler(t, "CC="+cc, `CFLAGS=-I inc -DTEXT='"a b"' -DTWICE(x)=x*2 -DBITS=1|2 -Wall -Wextra -Werror`, `LDFLAGS=-Wl,-rpath,$ORIGIN`)
		source := "#include <mine.h>\n_Static_assert(sizeof TEXT == 4 && TWICE(MINE) == 2 && (BITS) == 3, \"\");\nint main(void) { return 0; }"
		if trial := c.Link(t.Context(), source); !trial.OK() || !slices.Contains(trial.Command, "-Wl,-rpath,$ORIGIN") {
			t.Errorf("CC=%s: %q: %s", cc, trial.Command, trial.Output)
		}
	}
}

func TestBrokenCompilerIsReported(t *testing.T) {
	for setting, want := range map[string]string{
		"PATH=/none":          "PATH has no gcc",
		"CC=nonesuch -O2":     "CC=nonesuch -O2 names no program",
		"CC=false":            "cannot build a C program",
		"CFLAGS=--nonesuch":   "--nonesuch",
		"LDFLAGS=-lnonesuch":  "-lnonesuch",
		`CGO_CFLAGS=-I"/open`: "cannot be split",
	} {
		_, err := probe.Host{Env: probetest.Env(t, setting)}.Compiler(t.Context())
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", setting, err, want)
		}
	}
}

func TestHasFunction(t *testing.T) {
	scratch := t.TempDir()
	t.Setenv("TMPDIR", scratch)
	c := compiler(t, "CFLAGS=-O2 -flto")
	for _, want := range []struct{ function, library, failure string }{
		{"puts", "", ""},
		{"cos", "m", ""},
		{"cos", "", "undefined"}, // the compiler knows it as a builtin, which must not count
		{"nonesuch", "m", "nonesuch"},
		{"cos", "nonesuch", "-lnonesuch"},
		{"f(); int g", "", "not the name"},
	} {
		trial, _ := c.HasFunction(t.Context(), want.function, want.library)
		if trial.OK() != (want.failure == "") || !strings.Contains(trial.Error(), want.failure) {
			t.Errorf("%+v: %q: %v", want, trial.Command, trial)
		}
	}
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestLibraryThatOnlyTheCompilerKnows(t *testing.T) {
	libs := t.TempDir()
	probetest.Library(t, libs+"/libhidden.so", "int hidden(void) { return 0; }")
	tools := probetest.Tree(t, "cc=#!/bin/sh\nexec gcc \"$@\" -L"+libs)
	trial, find := compiler(t, "CC="+tools+"/cc").HasFunction(t.Context(), "hidden", "hidden")
	if !trial.OK() || find.Path != libs+"/libhidden.so" || find.Source != "linker" {
		t.Errorf("%v: %+v", trial, find)
	}
}

func TestLoadOutlivesTheLibrary(t *testing.T) {
	c, path := compiler(t), t.TempDir()+"/libbad.so"
	const start = "#include <stdlib.h>\n#include <unistd.h>\n__attribute__((constructor)) static void start(void) "
	probetest.Library(t, path, start+"{ abort(); }")
	if trial := c.Load(t.Context(), path); !strings.Contains(trial.Error(), "abort") {
		t.Errorf("abort: %v", trial)
	}
	probetest.Library(t, path, start+"{ for (;;) pause(); }")
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if trial := c.Load(ctx, path); !errors.Is(trial, context.DeadlineExceeded) {
		t.Errorf("hang: %v", trial)
	}
}

func TestRealInstalls(t *testing.T) {
	for _, want := range []struct {
		cufile, cuda string
		getVersion   bool
	}{{"1.7", "12.2", false}, {"1.13", "12.8", true}, {"1.17", "13.2", true}} {
		t.Run(want.cufile, func(t *testing.T) {
			prefix := probetest.Prefix(t, "cufile-"+want.cufile)
			host := probe.Host{Env: probetest.Env(t, "CUDA_HOME="+prefix, "LD_LIBRARY_PATH="+prefix+"/lib/stubs")}
			if got := host.Toolkit(); got.Version != want.cuda {
				t.Errorf("toolkit: %+v", got)
			}
			if got := host.Library("cuda"); !strings.Contains(fmt.Sprint(got.Rejected), "link stub") || strings.HasPrefix(got.Path, prefix) {
				t.Errorf("driver: %+v", got)
			}
			c := compiler(t, "CUDA_HOME="+prefix)
			trial, find := c.HasFunction(t.Context(), "cuFileDriverOpen", "cufile")
			if !trial.OK() || find.Path != prefix+"/lib/libcufile.so.0" || !strings.HasPrefix(find.Version, want.cufile+".") {
				t.Fatalf("%+v: %s", find, trial.Output)
			}
			if trial := c.Load(t.Context(), find.Path); !trial.OK() {
				t.Errorf("load: %v", trial)
			}
			if trial, _ := c.HasFunction(t.Context(), "cuFileGetVersion", "cufile"); trial.OK() != want.getVersion {
				t.Errorf("cuFileGetVersion: %v", trial)
			}
		})
	}
	t.Run("nvcc", func(t *testing.T) {
		prefix := probetest.Prefix(t, "nvcc")
		if got := (probe.Host{Env: []string{"PATH=" + prefix + "/bin"}}).Toolkit(); got.Path != prefix || got.Version != "13.0" {
			t.Errorf("got %+v", got)
		}
	})
}
