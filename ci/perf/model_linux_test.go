package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/ci/internal/program"
	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
	"github.com/penstock-go/penstock/internal/testkit/servers"
	"github.com/penstock-go/penstock/internal/tool/minio"
)

func TestMain(m *testing.M) {
	if os.Getenv(rankVariable) != "" || os.Getenv(serveVariable) != "" || os.Getenv(resumeVariable) != "" {
		main()
		return
	}
	m.Run()
}

func TestModelsHaveTheirPublishedSizes(t *testing.T) {
	dense, moe := &model{Name: "dense", Shrink: 1}, &model{Name: "moe", Shrink: 1}
	dense.layOut()
	moe.layOut()
	if dense.bytes(whole) != 2*8_030_261_248 || len(dense.tensors) != 291 || len(dense.sizes) != 4 {
		t.Errorf("dense is %s, in %d shards", dense, len(dense.sizes))
	}
	quantized, twin := &model{Name: quantizedGGUF, Shrink: 1}, &model{Name: quantizedSafetensors, Shrink: 1}
	quantized.layOut()
	twin.layOut()
	if n := quantized.bytes(whole); n != 8_030_261_248*144/256 || n != twin.bytes(whole) {
		t.Errorf("the quantized models are %s and %s", quantized, twin)
	}
	if got := moe.String(); got != "8.72 GB in 2361 tensors" {
		t.Errorf("moe is %s", got)
	}
}

func TestModelRowsRun(t *testing.T) {
	standIn(t, program.Python, `echo answer 1.0
		while read -r _; do echo 'answer {"seconds":1,"disk_bytes":1000000000,"peak_mib":1}'; read -r _; echo answer true; done`)
	requireMeasured(t, runTiny(t, "-groups", "dense-*,gguf,save", "-shrink", "64", "-tmpfs", t.TempDir()))
}

func TestCheckpointRowsRun(t *testing.T) {
	if testkit.Sanitized {
		testkit.Lacks(t, testkit.Unsanitized, "it starts eight processes, and has thousands of tensors")
	}
	standIn(t, program.Python, `echo answer 1.0; while read -r _; do echo 'answer {"seconds":1}'; read -r _; echo answer true; done`)
	requireMeasured(t, runTiny(t, "-groups", "checkpoint-save,checkpoint-load,checkpoint-scale", "-shrink", "64", "-tmpfs", t.TempDir()))
}

func TestRemoteRowsRun(t *testing.T) {
	if _, err := minio.Find(); err != nil || testkit.Sanitized {
		testkit.Lacks(t, "minio", "it runs without a sanitizer, and with MinIO (%v)", err)
	}
	t.Setenv(hfProgram.Variable, filepath.Join(os.Getenv("PENSTOCK_TEST_PREFIXES"), "hub/bin/hf"))
	if _, err := hfProgram.Command(t.Context()); err != nil {
		testkit.Lacks(t, "hub-client", "%v", err)
	}
	servers.Isolate(t)
	standIn(t, program.Python, `echo answer 1.0; while read -r _; do echo 'answer {"seconds":1}'; read -r _; echo answer true; done`)
	requireMeasured(t, runTiny(t, "-groups", "remote-*,checkpoint-s3", "-shrink", "64", "-tmpfs", t.TempDir()))
}

func TestVerifyingFindsEachFault(t *testing.T) {
	cudadouble.Need(t)
	r := newRig(options{shrink: 32, size: sizeStep}, io.Discard)
	t.Cleanup(func() { testkit.Check(t, r.kept.close()) })
	c, err := r.needCard()
	testkit.Check(t, err)
	dir := t.TempDir()
	m, err := r.openModel(t.Context(), "dense", dir, true, &r.kept)
	testkit.Check(t, err)
	verify := func(s share, opts *safetensors.LoadOptions) error {
		got, _, err := c.load(t.Context(), m.Dir, opts)
		testkit.Check(t, err)
		return c.verifyModel(t.Context(), m, s, got)
	}
	testkit.Check(t, verify(oneRank, oneRank.options()))
	if verify(oneRank, share{4, worldSize}.options()) == nil {
		t.Error("another rank's share passed")
	}
	if verify(whole, &safetensors.LoadOptions{Filter: func(i safetensors.Info) bool { return len(i.Shape) == 2 }}) == nil {
		t.Error("a model without its norms passed")
	}

	damaged := m.tensors["model.layers.7.mlp.down_proj.weight"]
	file, err := os.OpenFile(filepath.Join(m.Dir, m.shardName(damaged.shard)), os.O_WRONLY, 0)
	testkit.Check(t, err)
	off, size, stride, count := oneRank.runs(damaged)
	_, err = file.WriteAt([]byte("ab"), off+(count-1)*stride+size-2)
	testkit.Check(t, err)
	testkit.Check(t, file.Close())
	m, err = r.openModel(t.Context(), "dense", dir, true, &r.kept)
	testkit.Check(t, err)
	if err := verify(oneRank, oneRank.options()); err == nil || !strings.Contains(err.Error(), damaged.Name) {
		t.Errorf("the kept model, with damage in its last row: %v", err)
	}
}
