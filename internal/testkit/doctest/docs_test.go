//go:build linux

package doctest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
	"github.com/penstock-go/penstock/internal/testkit/handles"
	"github.com/penstock-go/penstock/internal/testkit/servers"
)

const root = "../../.."

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	testkit.Check(t, err)
	return string(text)
}

// build compiles the first whole program on a page.
func build(t *testing.T, page string) (program string) {
	t.Helper()
	block := regexp.MustCompile("(?s)```go\n(package main.*?)```").FindStringSubmatch(read(t, filepath.Join(root, page)))
	if block == nil {
		t.Fatalf("%s has no program", page)
	}
	source, program := filepath.Join(t.TempDir(), "main.go"), filepath.Join(t.TempDir(), "program")
	testkit.Check(t, os.WriteFile(source, []byte(block[1]), 0o644))
	if out, err := exec.Command("go", "build", "-o", program, source).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return program
}

func TestTensorParallelProgram(t *testing.T) {
	program := build(t, "docs/tensor-parallel.md")
	cudadouble.Need(t)
	var tensors []safetensors.Tensor
	for name, shape := range map[string][]int64{
		"embed_tokens.weight": {10, 8}, "norm.weight": {8}, "q_proj.weight": {8, 8}, "k_proj.weight": {4, 8}, "v_proj.weight": {4, 8},
		"o_proj.weight": {8, 8}, "gate_up_proj.weight": {24, 8}, "mlp.gate.weight": {4, 8}, "q_proj.bias": {8}, "o_proj.bias": {8},
		"w1.qweight": {4, 16}, "w1.g_idx": {32}, "w2.scales": {2, 16}, "w3.weight_scale": {6, 1}, "down_proj.weight_scale": {6, 1},
	} {
		info := safetensors.Info{Name: name, DType: safetensors.BF16, Shape: shape}
		tensors = append(tensors, safetensors.Tensor{Info: info, Data: safetensors.Data{Host: make([]byte, info.Size())}})
	}
	h, err := aio.New(aio.Config{})
	testkit.Check(t, err)
	cmd := exec.Command(program, t.TempDir())
	testkit.Check(t, safetensors.Save(t.Context(), h, cmd.Args[1], tensors, nil))
	testkit.Check(t, h.Close())
	cmd.Env = append(os.Environ(), "RANK=1", "WORLD_SIZE=2", "LOCAL_RANK=0")
	out, err := cmd.CombinedOutput()
	for _, want := range []string{
		"qkv_proj.weight: 128 bytes", "embed_tokens.weight: [10 8], on the GPU: false", "norm.weight: [8], on the GPU: true",
		"o_proj.weight: [8 4]", "gate_proj.weight: [6 8]", "up_proj.weight: [6 8]",
		"mlp.gate.weight: [4 8]", "q_proj.bias: [4]", "o_proj.bias: [8]", "w1.qweight: [4 8]", "w1.g_idx: [32]", "w2.scales: [1 16]",
		"w3.weight_scale: [3 1]", "down_proj.weight_scale: [6 1]",
	} {
		if err != nil || !strings.Contains(string(out), want) {
			t.Fatalf("%v, or no %q in:\n%s", err, want, out)
		}
	}
}

func TestTrainingProgram(t *testing.T) {
	program, dir := build(t, "docs/checkpoints.md"), t.TempDir()
	cudadouble.Need(t)
	for i, want := range []string{"", "resumed at step 300, with batch 300, from 2 ranks"} {
		world := 2 + i
		var ranks sync.WaitGroup
		for rank := range world {
			ranks.Go(func() {
				cmd := exec.CommandContext(t.Context(), program, dir)
				cmd.Env = append(os.Environ(), fmt.Sprint("RANK=", rank), fmt.Sprint("WORLD_SIZE=", world), "LOCAL_RANK=0")
				if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), want) {
					t.Errorf("rank %d of %d: %v\n%s", rank, world, err, out)
				}
			})
		}
		ranks.Wait()
	}
	steps, err := filepath.Glob(dir + "/step-*")
	if testkit.Check(t, err); len(steps) != 2 || filepath.Base(steps[1]) != "step-00000600" {
		t.Errorf("the run has %q", steps)
	}
}

func TestSavingProgram(t *testing.T) {
	program, dir := build(t, "docs/saving.md"), t.TempDir()
	cudadouble.Need(t)
	out, err := exec.Command(program, dir).CombinedOutput()
	if c, inspectErr := safetensors.Inspect(dir); err != nil || inspectErr != nil || len(c.Tensors) != 1 {
		t.Errorf("%v, %v\n%s", err, inspectErr, out)
	}
}

func TestLoadingPrograms(t *testing.T) {
	cudadouble.Need(t)
	dir, w := t.TempDir(), safetensors.Info{Name: "w", DType: safetensors.BF16, Shape: []int64{2, 3}}
	testkit.Check(t, safetensors.Save(t.Context(), handles.Host(t), dir, []safetensors.Tensor{{Info: w, Data: safetensors.Data{Host: make([]byte, 12)}}}, nil))
	for _, page := range []string{"README.md", "docs/models.md"} {
		if out, err := exec.Command(build(t, page), dir).CombinedOutput(); err != nil || !strings.Contains(string(out), "w: BF16 [2 3] at 0x") {
			t.Errorf("%s: %v\n%s", page, err, out)
		}
	}
}

func TestFilesProgram(t *testing.T) {
	program := build(t, "docs/files.md")
	cudadouble.Need(t)
	out, err := exec.Command(program, testkit.File(t, make([]byte, 12345))).CombinedOutput()
	if err != nil || !strings.Contains(string(out), "12345 bytes at device address 0x") {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestRemoteProgram(t *testing.T) {
	program := build(t, "docs/remote.md")
	servers.StartHub(t).Commit("main", servers.NewModel(1, 2, 2, 8, 8).Files)
	if out, err := exec.Command(program, "hf://"+servers.Repo).CombinedOutput(); err != nil || string(out) != "4 tensors, 0 bytes unverified\n" {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages, err := filepath.Glob(root + "/docs/*.md")
	testkit.Check(t, err)
	link, notInAnchor := regexp.MustCompile(`\]\(([^)#: ]*)(?:#([^)]+))?\)`), regexp.MustCompile(`[^\w\- \n]`)
	for _, page := range append(pages, root+"/README.md") {
		for _, l := range link.FindAllStringSubmatch(read(t, page), -1) {
			target := page
			if l[1] != "" {
				target = filepath.Join(filepath.Dir(page), l[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if l[2] != "" {
				headings := strings.Join(regexp.MustCompile(`(?m)^#+ .*\n`).FindAllString(read(t, target), -1), "")
				anchors := strings.ReplaceAll(strings.ToLower(notInAnchor.ReplaceAllString(headings, "")), " ", "-")
				if !strings.Contains("\n"+anchors, "\n-"+l[2]+"\n") {
					t.Errorf("%s: %s has no heading #%s", page, target, l[2])
				}
			}
		}
	}
	for _, page := range pages {
		if name := "docs/" + filepath.Base(page); !strings.Contains(read(t, root+"/README.md"), "("+name+")") {
			t.Errorf("the README does not list %s", name)
		}
	}
}
