package main

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cufiledouble"
	"github.com/penstock-go/penstock/internal/testkit/fusemount"
)

func TestBenchAndTuneOnADisk(t *testing.T) {
	testkit.NeedDirectIO(t)
	runScripts(t, "disk", cuda.LibraryEnv+"=/no/such/libcuda.so.1")
}

func TestBenchAndTuneOnTheDoubles(t *testing.T) {
	testkit.NeedDirectIO(t)
	cufiledouble.Need(t)
	runScripts(t, "gds", slices.DeleteFunc(os.Environ(), func(v string) bool { return !strings.HasPrefix(v, "PENSTOCK_") })...)
}

func TestBenchOnAMountThatLacksOperations(t *testing.T) {
	for name, c := range map[string]struct {
		mount          fusemount.Options
		flags, skipped string
	}{
		"nothing":          {fusemount.Options{}, "--read", ""},
		"ftruncate":        {fusemount.Options{NoTruncate: true, WriteInOrder: true}, "--read", "nor ftruncate"},
		"ftruncate, write": {fusemount.Options{NoTruncate: true}, "--warmup_loops=1", ""},
		"mmap":             {fusemount.Options{NoMmap: true}, "--read", "no shared mmap"},
	} {
		t.Run(name, func(t *testing.T) {
			m := fusemount.New(t, c.mount)
			output, err := exec.Command("penstock", "bench", "--folder", m.Dir, "--io_size=5M", "--loops=1", "--validate", c.flags).CombinedOutput()
			text := string(output)
			if err != nil || strings.Contains(text, "not measured") || !strings.Contains(text, c.skipped) || strings.Contains(text, "skipped") != (c.skipped != "") {
				t.Errorf("%v: %s", err, text)
			}
			if left, _ := os.ReadDir(m.Backing); len(left) > 0 {
				t.Errorf("left behind: %v", left)
			}
		})
	}
}
