//go:build linux

package gguf

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	ggufformat "github.com/penstock-go/penstock/internal/format/gguf"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/gguffile"
)

const (
	needsLlama       testkit.Facility = "llama"
	needsPublicFiles testkit.Facility = "gguf"
)

// llama runs one of llama.cpp's programs, and returns what it printed.
func llama(t *testing.T, program string, args ...string) string {
	t.Helper()
	dir := os.Getenv("PENSTOCK_TEST_LLAMA")
	if dir == "" {
		testkit.Lacks(t, needsLlama, "PENSTOCK_TEST_LLAMA is not set")
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), filepath.Join(dir, program), args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return string(out)
}

// agreesWithLlama loads the model that name is a part of, and compares each tensor's hash with llama.cpp's.
func agreesWithLlama(t *testing.T, name string, parts ...string) *Model {
	t.Helper()
	want, got := map[string]string{}, map[string]string{}
	for _, part := range parts {
		for line := range strings.Lines(llama(t, "llama-gguf-hash", "--sha256", part)) {
			if start, tensor, found := strings.Cut(strings.TrimSpace(line), part+":"); found {
				want[tensor] = strings.Fields(start)[1]
			}
		}
	}
	m, err := Load(t.Context(), hostHandle(t), name, nil)
	check(t, err)
	for _, x := range m.Tensors {
		got[x.Name] = fmt.Sprintf("%x", sha256.Sum256(x.Host))
	}
	if len(want) == 0 || !maps.Equal(got, want) {
		t.Errorf("%s:\n got %v\nwant %v", name, got, want)
	}
	return m
}

func TestLlamaAgreesOnPublicFiles(t *testing.T) {
	dir := os.Getenv("PENSTOCK_TEST_GGUF")
	if dir == "" {
		testkit.Lacks(t, needsPublicFiles, "PENSTOCK_TEST_GGUF is not set")
	}
	names, err := filepath.Glob(filepath.Join(dir, "*.gguf"))
	if len(names) == 0 {
		t.Fatalf("%s has no GGUF file: %v", dir, err)
	}
	for _, name := range names {
		pattern := name
		if found := regexp.MustCompile(`^(.*-)(\d+)(-of-.*)$`).FindStringSubmatch(name); found != nil {
			pattern = found[1] + "*" + found[3]
		}
		parts, err := filepath.Glob(pattern)
		check(t, err)
		agreesWithLlama(t, name, parts...)
	}
}

// ggml refuses a file whose offsets do not follow from its own sizes, and hashes by those.
func TestLlamaAgreesOnEveryBlock(t *testing.T) {
	var f file
	for number := range numberOf(Q2_0) { // which is newer than that build
		if dtype := ggufformat.DTypeOf(number); dtype != "" {
			f.Tensors = append(f.Tensors, random(string(dtype), dtype, 3, 256))
		}
	}
	name := testkit.File(t, f.Bytes())
	agreesWithLlama(t, name, name)
}

// tinyLlama has rows of 256, which every quantization takes.
func tinyLlama() file {
	const width = 256
	f := file{Keys: []key{{Name: "general.architecture", Value: "llama"}, {Name: "llama.attention.layer_norm_rms_epsilon", Value: float32(1e-5)}}}
	for name, n := range map[string]uint32{
		"context_length": 64, "embedding_length": width, "block_count": 1, "feed_forward_length": width, "attention.head_count": 4,
	} {
		f.Keys = append(f.Keys, key{Name: "llama." + name, Value: n})
	}
	random := rand.New(rand.NewPCG(1, 2))
	for name := range strings.FieldsSeq("token_embd output_norm output blk.0.attn_norm blk.0.attn_q blk.0.attn_k blk.0.attn_v " +
		"blk.0.attn_output blk.0.ffn_norm blk.0.ffn_gate blk.0.ffn_up blk.0.ffn_down") {
		x := gguffile.Tensor{Name: name + ".weight", Shape: []int64{24, width}}
		if strings.HasSuffix(name, "norm") {
			x.Shape = x.Shape[1:]
		}
		for range (Info{DType: F32, Shape: x.Shape}).Size() / 4 {
			x.Data, _ = binary.Append(x.Data, binary.LittleEndian, float32(random.NormFloat64()))
		}
		f.Tensors = append(f.Tensors, x)
	}
	return f
}

func TestLlamaAgreesOnWhatItQuantizesAndSplits(t *testing.T) {
	source, dir := testkit.File(t, tinyLlama().Bytes()), t.TempDir()
	for mix, typical := range map[string]DType{
		"BF16": BF16, "Q4_0": Q4_0, "Q5_1": Q5_1, "Q8_0": Q8_0, "Q2_K": Q2_K, "Q3_K_M": Q3_K, "Q4_K_M": Q4_K, "Q5_K_M": Q5_K,
		"Q6_K": Q6_K, "IQ3_S": IQ3_S, "IQ4_NL": IQ4_NL, "IQ4_XS": IQ4_XS, "TQ1_0": TQ1_0, "TQ2_0": TQ2_0,
	} {
		name := filepath.Join(dir, mix+".gguf")
		llama(t, "llama-quantize", source, name, mix, "1")
		if up := agreesWithLlama(t, name, name).Tensor("blk.0.ffn_up.weight"); up.DType != typical || up.Shape[0] != 24 {
			t.Errorf("%s has %+v", mix, up.Info)
		}
	}
	for stem, flags := range map[string][]string{"plain": nil, "bare": {"--no-tensor-first-split"}} {
		stem = filepath.Join(dir, stem)
		llama(t, "llama-gguf-split", append(flags, "--split", "--split-max-tensors", "5", filepath.Join(dir, "Q4_K_M.gguf"), stem)...)
		parts, err := filepath.Glob(stem + "-*")
		if len(parts) < 3 {
			t.Fatalf("the parts are %q: %v", parts, err)
		}
		agreesWithLlama(t, parts[len(parts)-1], parts...)
		llama(t, "llama-gguf-split", "--merge", parts[0], stem)
		agreesWithLlama(t, stem, stem)
	}
}
