package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/gguffile"
)

const (
	needsMPI         testkit.Facility = "mpi"
	needsPublicFiles testkit.Facility = "safetensors"
)

func modelFile(header, data string) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+data...)
}

func sumOf(data string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(data))) }

// mkmodel NAME HEADER DATA [PART...] writes a safetensors file, and sets sum_PART to the SHA-256 of each PART.
func mkmodel(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), modelFile(args[1], args[2]), 0o644))
	for _, part := range args[3:] {
		ts.Setenv("sum_"+part, sumOf(part))
	}
}

// mkgguf STEM writes STEM.gguf, the same split in two, and STEM.cut, which is truncated. Their tensor q has two rows
// of two blocks of Q8_0. It sets sum_q, and sum_right for the second block of each row.
func mkgguf(ts *testscript.TestScript, _ bool, args []string) {
	data := testkit.Random(1, 4*34)
	f := gguffile.File{
		Keys: []gguffile.Key{
			{Name: "layers", Value: uint32(7)}, {Name: "template", Value: strings.Repeat("x", 300) + "end"},
			{Name: "tokens", Value: append([]string{"\x1b"}, slices.Repeat([]string{"a"}, 999)...)},
		},
		Tensors: []gguffile.Tensor{{Name: "q", Type: 8, Shape: []int64{2, 64}, Data: data}, {Name: "s", Data: []byte("abcd")}},
	}
	whole := f.Bytes()
	files := map[string][]byte{args[0] + ".gguf": whole, args[0] + ".cut": whole[:len(whole)-40]}
	for i, part := range f.Split(1, 1) {
		files[gguffile.PartName(args[0], i, 2)] = part.Bytes()
	}
	for name, content := range files {
		ts.Check(os.WriteFile(ts.MkAbs(name), content, 0o644))
	}
	ts.Setenv("sum_q", sumOf(string(data)))
	ts.Setenv("sum_right", sumOf(string(data[34:68])+string(data[102:])))
}

func TestStreamedJSONIsAsIfEncodedAtOnce(t *testing.T) {
	for _, tensors := range [][]tensorReport{nil, {}, {{Name: strings.Repeat("\u009b<", 30_000), Shape: []int64{1, 2}}, {Shape: []int64{}}}} {
		var streamed, atOnce bytes.Buffer
		report := loadReport{Schema: 1, Tensors: tensors}
		testkit.Check(t, errors.Join(report.writeJSON(t.Context(), &streamed), writeJSON(&atOnce, report)))
		if streamed.String() != atOnce.String() {
			t.Errorf("got %s, want %s", &streamed, &atOnce)
		}
	}
}

func TestOneWideShapeDoesNotWidenEveryLine(t *testing.T) {
	const empty = `{"dtype":"U8","data_offsets":[0,0],"shape":[0`
	header := `{"wide":` + empty + strings.Repeat(",999999999999999999", 1023) + "]}"
	for i := range 1000 {
		header += fmt.Sprintf(`,"%d":%s]}`, i, empty)
	}
	var out bytes.Buffer
	status := run(t.Context(), &environment{stdout: &out, stderr: &out}, []string{"inspect", testkit.File(t, modelFile(header+"}", ""))})
	if status != exitOK || out.Len() > len(header) {
		t.Errorf("status %d, and %d bytes for a header of %d", status, out.Len(), len(header))
	}
}

func TestRanksUnderMpirun(t *testing.T) {
	if _, err := exec.LookPath("mpirun"); err != nil {
		testkit.Lacks(t, needsMPI, "%v", err)
	}
	dir := t.TempDir()
	model := modelFile(`{"w":{"dtype":"U8","shape":[2,4],"data_offsets":[0,8]},"b":{"dtype":"U8","shape":[2],"data_offsets":[8,10]}}`, "abcdefghXY")
	if err := os.WriteFile(filepath.Join(dir, "model.safetensors"), model, 0o644); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "3", "sh", "-c",
		`penstock load . --device host --shard-dim 1 --sha256 --json >"$OMPI_COMM_WORLD_RANK.json"`)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for rank, part := range []string{"abef", "cg", "dh"} {
		text, err := os.ReadFile(filepath.Join(dir, fmt.Sprint(rank, ".json")))
		var got loadReport
		if err != nil || json.Unmarshal(text, &got) != nil || got.Shard == nil || len(got.Tensors) != 2 {
			t.Fatalf("rank %d: %v: %s", rank, err, text)
		}
		w, b := got.Tensors[0], got.Tensors[1]
		if *got.Shard != (shard{1, rank, 3, "openmpi"}) || w.SHA256 != sumOf(part) || b.SHA256 != sumOf("XY") ||
			!slices.Equal(w.Shape, []int64{2, int64(len(part) / 2)}) {
			t.Errorf("rank %d should have %q and all of b: %s", rank, part, text)
		}
	}
}

func TestPublicFilesLoad(t *testing.T) {
	dir := os.Getenv("PENSTOCK_TEST_SAFETENSORS")
	if dir == "" {
		testkit.Lacks(t, needsPublicFiles, "PENSTOCK_TEST_SAFETENSORS is not set")
	}
	names, err := filepath.Glob(filepath.Join(dir, "*.safetensors"))
	if len(names) == 0 {
		t.Fatalf("%s has no safetensors file: %v", dir, err)
	}
	for _, name := range names {
		t.Run(filepath.Base(name), func(t *testing.T) {
			var stdout, stderr bytes.Buffer
			var got loadReport
			status := run(t.Context(), &environment{stdout: &stdout, stderr: &stderr}, []string{"load", "--device", "host", "--json", "--sha256", name})
			if err := json.Unmarshal(stdout.Bytes(), &got); status != exitOK || err != nil {
				t.Fatalf("status %d, %v: %s", status, err, &stderr)
			}
			file, err := os.ReadFile(name)
			if err != nil {
				t.Fatal(err)
			}
			start := 8 + binary.LittleEndian.Uint64(file)
			var want map[string]struct {
				DType   string
				Shape   []int64
				Offsets [2]int `json:"data_offsets"`
			}
			if err := json.Unmarshal(file[8:start], &want); err != nil {
				t.Fatal(err)
			}
			if delete(want, "__metadata__"); len(got.Tensors) != len(want) {
				t.Errorf("%d tensors, want %d", len(got.Tensors), len(want))
			}
			for _, g := range got.Tensors {
				w := want[g.Name]
				if g.DType != w.DType || !slices.Equal(g.Shape, w.Shape) || g.SHA256 != sumOf(string(file[start:][w.Offsets[0]:w.Offsets[1]])) {
					t.Errorf("got %+v, want %+v", g, w)
				}
			}
		})
	}
}
