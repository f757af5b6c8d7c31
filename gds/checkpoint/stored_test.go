//go:build linux

package checkpoint

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/gds/safetensors"
	layout "github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/testkit"
)

// Each folder of testdata is what job.save wrote on three ranks when that version was fixed. It must load for ever.
func TestEveryVersionStillLoads(t *testing.T) {
	for version := 1; version <= layout.CheckpointVersion; version++ {
		if seed := latestSeed(t, hostHandle(t), fmt.Sprint("testdata/version", version)); seed != 1 {
			t.Errorf("version %d has generation %d", version, seed)
		}
	}
}

func TestAJobGoesOnInARunOfVersion1(t *testing.T) {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("testdata/version1")))
	// A kill in that version could leave these.
	for _, name := range []string{stepName(100) + replacingSuffix, workDir + "/draft-0123456789abcdef-0-" + stepName(200)} {
		check(t, os.CopyFS(filepath.Join(dir, name), os.DirFS("testdata/version1/"+stepName(100))))
	}
	j := openJob(t, dir, 2, 1)
	if c, err := Latest(t.Context(), dir); err != nil || !strings.HasSuffix(c.Path, replacingSuffix) {
		t.Errorf("the latest is %+v, %v", c, err)
	}
	if j.save(100, 2); latestSeed(t, j.h, dir) != 2 || waste(t, dir) != nil {
		t.Errorf("the step was not replaced, or %q are left", waste(t, dir))
	}
	has(t, dir, 100)
}

func TestTheCheckpointOf57e776aOpensWhole(t *testing.T) {
	c, err := Latest(t.Context(), filepath.Join(testkit.Stored(t), "57e776a"))
	if check(t, err); c.Step != 100 || len(c.State) != 3 || c.Metadata["note"] != "sample" || len(c.Tensors) != 3 {
		t.Fatalf("it is %+v", c)
	}
	for rank, state := range c.State {
		if string(state["data"]) != fmt.Sprint("rank ", rank) || !bytes.Equal(state["seed"], []byte{0, 255, byte(rank)}) {
			t.Errorf("rank %d has the state %q", rank, state)
		}
	}
	want := []safetensors.Tensor{random(0, "rows", safetensors.F32, 7, 5), random(0, "columns", safetensors.BF16, 4, 10), random(0, "replicated", safetensors.I64, 6)}
	for k, whole := range want {
		for i := range whole.Host {
			whole.Host[i] = byte((i + 50*k) % 251)
		}
	}
	for rank := range 2 {
		resumes(t, hostHandle(t), c, cutAll(t, want, 1, rank, 2))
	}
}
