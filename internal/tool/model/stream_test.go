//go:build linux

package model

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tensor"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/gguffile"
)

func TestPartsAreBoundedAndInOrder(t *testing.T) {
	for _, s := range []Share{
		{Info: weights.Info{DType: weights.F4, Shape: []int64{1 << 33}}, Box: tensor.Box{Start: []int64{0}, Shape: []int64{1 << 33}}},
		{Info: weights.Info{DType: weights.U8, Shape: []int64{3, 1, 100_000_001}}, Box: tensor.Box{Start: []int64{1, 0, 7}, Shape: []int64{2, 1, 50_000_000}}},
		{Info: weights.Info{DType: weights.U8, Shape: []int64{9999, 8192}}, Box: tensor.Box{Start: []int64{0, 4096}, Shape: []int64{9999, 4096}}},
	} {
		var next, all int64 // elements
		s.eachPart(func(cuts []weights.Slice) {
			first, count, elements := int64(0), int64(1), int64(1)
			all = 1
			for d, cut := range cuts {
				first = first*s.Box.Shape[d] + cut.Start - s.Box.Start[d]
				count, all, elements = count*(cut.End-cut.Start), all*s.Box.Shape[d], elements*s.Shape[d]
			}
			if first != next || count*s.Size()/elements > partBytes {
				t.Fatalf("%v: the part %v starts at %d, after %d", s.Box, cuts, first, next)
			}
			next += count
		})
		if next != all {
			t.Errorf("%v: the parts have %d elements", s.Box, next)
		}
	}
}

func TestConvertsGGUFWithATensorOfSeveralParts(t *testing.T) {
	data, dir := testkit.Random(1, 4*5*1_000_001), t.TempDir()
	file := gguffile.File{Tensors: []gguffile.Tensor{{Name: "w", Shape: []int64{5, 1_000_001}, Data: data}, {Name: "s", Data: []byte("abcd")}}}
	testkit.Check(t, os.WriteFile(filepath.Join(dir, "m.gguf"), file.Bytes(), 0o644))
	to, err := target.New(false, gds.Config{})
	testkit.Check(t, err)
	defer func() { testkit.Check(t, to.Close()) }()
	// The second time there are checksums, whose blocks the parts cut.
	for _, names := range [][2]string{{"m.gguf", "a.safetensors"}, {"a.safetensors", "b"}} {
		src, err := weights.Open(t.Context(), filepath.Join(dir, names[0]), nil)
		testkit.Check(t, err)
		c := Conversion{Source: src, From: src.Contents(), Tensors: src.Contents().Tensors, Through: to, To: filepath.Join(dir, names[1])}
		_, err = c.Alone(t.Context(), 0)
		testkit.Check(t, errors.Join(err, src.Close()))
	}
	m, err := safetensors.Load(t.Context(), to.Host, filepath.Join(dir, "b"), &safetensors.LoadOptions{Verify: safetensors.VerifyAll})
	testkit.Check(t, err)
	testkit.SameBytes(t, "w", m.Tensor("w").Host, data)
}
