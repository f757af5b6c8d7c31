package main

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/ci/internal/program"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
	"github.com/penstock-go/penstock/internal/testkit/cufiledouble"
)

const needsFio testkit.Facility = "fio"

func standIn(t *testing.T, prog program.Program, script string) {
	path := filepath.Join(t.TempDir(), prog.Name)
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+script+"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv(prog.Variable, path)
}

func runTiny(t *testing.T, flags ...string) report {
	cufiledouble.Need(t)
	dir := t.TempDir()
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil || stat.Type == unix.TMPFS_MAGIC {
		testkit.Lacks(t, testkit.DirectIO, "%s is not on a disk (%v)", dir, err)
	}
	results := filepath.Join(t.TempDir(), "results.json")
	opts, err := parseOptions(append(flags,
		"-dir", dir, "-json", results, "-size", "8MiB", "-disk-size", "8MiB", "-rounds", "1", "-disk-rounds", "1"))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := benchmark(t.Context(), opts, io.Discard); err != nil {
		t.Fatal(err)
	}
	if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
		t.Errorf("left behind: %v (%v)", left, err)
	}
	if misuse := append(cudadouble.Violations(), cufiledouble.Violations()...); len(misuse) > 0 {
		t.Errorf("misuse: %q", misuse)
	}
	rep, err := load([]string{results})
	if err != nil || len(rep.Groups) != len(opts.groups) {
		t.Fatalf("%d groups were saved, %v", len(rep.Groups), err)
	}
	return rep
}

func requireMeasured(t *testing.T, rep report) {
	for _, g := range rep.Groups {
		if g.Error != "" || len(g.Checks) == 0 {
			t.Errorf("%s has %d checks: %s", g.Name, len(g.Checks), g.Error)
		}
		for _, r := range g.Rows {
			// A build or a kernel may lack these two engines.
			optional := r.Role == peer && (strings.Contains(r.Name, "io_uring") || strings.Contains(r.Name, "kernel-aio"))
			if !optional && (len(r.Samples) != 1 || r.Unit == gbps && r.Median <= 0) {
				t.Errorf("%s: %+v", g.Name, r)
			}
		}
	}
}

// The doubles' speed means nothing. This only shows that each row runs and gets the right bytes.
func TestGPURowsRun(t *testing.T) {
	standIn(t, gdsioProgram, `echo "IoType: READ XferType: CPU_CACHED_GPU Threads: 8 DataSetSize: 8192/8192(KiB) Throughput: 2.000000 GiB/sec,"`)
	standIn(t, program.Python, `echo noise; echo answer 2.9; while read -r _; do echo answer 0.5; done`)
	requireMeasured(t, runTiny(t, "-groups", "startup,cached,memory,busy,uncached,write", "-sweep", "-blocks", "1MiB", "-parallelism", "2"))
}

func TestGuestRowsRun(t *testing.T) {
	standIn(t, program.Python, `echo answer 2.9; while read -r _; do echo 'answer {"teraflops":1,"load_gbps":1}'; done`)
	requireMeasured(t, runTiny(t, "-groups", "swap-*,products"))
}

func TestHostRowsRun(t *testing.T) {
	if _, err := exec.LookPath("fio"); err != nil {
		testkit.Lacks(t, needsFio, "%v", err)
	}
	requireMeasured(t, runTiny(t, "-groups", "host-read,host-write,host-random,host-small"))
}

func TestBrokenPeersStopNothing(t *testing.T) {
	standIn(t, gdsioProgram, "echo no such GPU")
	standIn(t, program.Python, "echo No module named torch >&2; exit 1")
	t.Setenv(fioProgram.Variable, filepath.Join(t.TempDir(), "none"))
	rep := runTiny(t, "-groups", "cached,uncached,host-read")
	page := rep.markdown("chart.svg")
	for _, want := range []string{"no such GPU", "No module named torch", "fio is absent"} {
		if !strings.Contains(page, want) {
			t.Errorf("the page does not say %q", want)
		}
	}
	if strings.Count(page, "| peer absent |") != 2 || strings.Contains(page, "| failed |") {
		t.Errorf("wrong verdicts:\n%s", page)
	}
}
