package gguf

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/tensor"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/gguffile"
)

type (
	file = gguffile.File
	key  = gguffile.Key
)

var check = testkit.Check

func parse(content []byte) (header, error) {
	return readHeader(bytes.NewReader(content), int64(len(content)))
}

func random(name string, dtype tensor.DType, shape ...int64) gguffile.Tensor {
	data := make([]byte, tensor.Info{DType: dtype, Shape: shape}.Size())
	return gguffile.Tensor{Name: name, Type: uint32(slices.Index(dtypes[:], dtype)), Shape: shape, Data: data}
}

func withKey(name string, value any) []byte {
	return file{Keys: []key{{Name: name, Value: value}}}.Bytes()
}

func withTensors(all ...gguffile.Tensor) []byte { return file{Tensors: all}.Bytes() }

func words(all ...uint64) (b []byte) {
	for _, n := range all {
		b = binary.LittleEndian.AppendUint64(b, n)
	}
	return b
}

func arrayOf(element uint32, count uint64) gguffile.Raw {
	return gguffile.Raw{Type: 9, Bytes: append(binary.LittleEndian.AppendUint32(nil, element), words(count)...)}
}

var everyValue = []any{
	uint8(200), int8(-100), uint16(60000), int16(-30000), uint32(1 << 31), int32(-1 << 31), float32(1.5), true, "héllo\x00", "",
	uint64(1 << 63), int64(-1 << 63), math.Pi, []uint8{1, 2}, []int8{-1}, []uint16{1}, []int16{-1}, []uint32{1}, []int32{-1, 2},
	[]float32{0.5}, []bool{true, false}, []string{"a", "", "\xff"}, []uint64{1}, []int64{-1}, []float64{-0.25}, []string{}, []int32{},
}

func sample() file {
	f := file{Tensors: []gguffile.Tensor{random("a", "Q8_0", 2, 32), random("b", "F32"), random("c", "F16", 0, 3), random("d", "F32", 8)}}
	for i, value := range everyValue {
		f.Keys = append(f.Keys, key{Name: fmt.Sprint(i), Value: value})
	}
	f.Keys = append(f.Keys, key{Name: "nested", Value: gguffile.Array{[]string{"x"}, gguffile.Array{[]int8{1, 2}}, []uint8{}}})
	return f
}

func TestTypedMetadata(t *testing.T) {
	h, err := parse(sample().Bytes())
	check(t, err)
	for i, want := range everyValue {
		if got := h.metadata[fmt.Sprint(i)].Any(); !reflect.DeepEqual(got, want) {
			t.Errorf("got %#v, want %#v", got, want)
		}
	}
	if got := fmt.Sprint(h.metadata["nested"].Any()); got != `[["x"] [[1, 2]] []]` {
		t.Errorf("got %s", got)
	}
}

func vocabulary(tokens int) file {
	all := make([]string, tokens)
	for i := range all {
		all[i] = fmt.Sprint(strings.Repeat("x", i%23), i)
	}
	return file{
		Keys:    []key{{Name: "tokens", Value: all}, {Name: "types", Value: make([]int32, tokens)}, {Name: "merges", Value: all}},
		Tensors: []gguffile.Tensor{random("a", "F32", 8)},
	}
}

type countingReader struct {
	io.ReaderAt
	reads, bytes int
}

func (c *countingReader) ReadAt(p []byte, off int64) (int, error) {
	c.reads++
	c.bytes += len(p)
	return c.ReaderAt.ReadAt(p, off)
}

func TestVocabularyTakesFewReads(t *testing.T) {
	f := vocabulary(50_000)
	content := f.Bytes()
	r := &countingReader{ReaderAt: bytes.NewReader(append(content, make([]byte, 2*len(content))...))}
	h, err := readHeader(r, int64(3*len(content)))
	check(t, err)
	if r.reads > 8 || r.bytes > len(content)*3/2 {
		t.Errorf("%d reads of %d bytes, for a header of %d", r.reads, r.bytes, len(content))
	}
	if !reflect.DeepEqual(h.metadata["merges"].Any(), f.Keys[2].Value) {
		t.Error("the merges differ")
	}
	if v := h.metadata["types"]; v.Type() != "[50000]int32" || v.String() != "[0, 0, 0, 0, 0, 0, 0, 0, ... 50000 in all]" {
		t.Errorf("got %s %s", v.Type(), v)
	}
}

func TestAnArrayIsShownShortWhateverItHolds(t *testing.T) {
	value := any(slices.Repeat([]string{strings.Repeat("\x00", 2000)}, 8))
	for range 2 {
		value = slices.Repeat(gguffile.Array{value}, 8)
	}
	h, err := parse(withKey("k", value))
	check(t, err)
	if shown := h.metadata["k"].String(); len(shown) > 3000 || !strings.HasSuffix(shown, "... 8 in all]") {
		t.Errorf("%d bytes: %.100s", len(shown), shown)
	}
}

func BenchmarkVocabulary(b *testing.B) {
	content := vocabulary(150_000).Bytes()
	for b.Loop() {
		_, err := parse(content)
		check(b, err)
	}
}

func TestBadFilesNameTheirCause(t *testing.T) {
	a, b := random("a", "F32", 16), random("b", "F32", 16)
	changed := func(change func(*gguffile.Tensor)) []byte {
		b := b
		change(&b)
		return withTensors(a, b)
	}
	deep := gguffile.Array{}
	for range maxArrayDepth {
		deep = gguffile.Array{deep}
	}
	for cause, content := range map[string][]byte{
		"version 1":               file{Version: 1}.Bytes(),
		"version 4":               file{Version: 4}.Bytes(),
		"big-endian":              file{Version: 3 << 24}.Bytes(),
		"Git LFS":                 []byte("version https://git-lfs.github.com/spec/v1\n"),
		"HTML":                    []byte("<!DOCTYPE html><html>"),
		"before GGUF":             []byte("tjgg\x03\x00\x00\x00"),
		"not a GGUF file":         []byte("hello, world"),
		"empty key":               withKey("", true),
		`key "k" twice`:           file{Keys: []key{{Name: "k", Value: 1.0}, {Name: "k", Value: 1.0}}}.Bytes(),
		"unknown type 13":         withKey("k", gguffile.Raw{Type: 13}),
		"nested more":             withKey("k", deep),
		"must be a uint32":        withKey(alignmentKey, "32"),
		"is 24":                   withKey(alignmentKey, uint32(24)),
		"is 0":                    withKey(alignmentKey, uint32(0)),
		`tensor "a" twice`:        withTensors(a, a),
		`"b" overlaps tensor "a"`: changed(func(b *gguffile.Tensor) { b.Shift = -32 }),
		"no multiple":             changed(func(b *gguffile.Tensor) { b.Shift = 4 }),
		"largest offset":          changed(func(b *gguffile.Tensor) { b.Shift = math.MaxInt64 - 95 }),
		`"b": its type, 99`:       changed(func(b *gguffile.Tensor) { b.Type = 99 }),
		"withdrawn":               changed(func(b *gguffile.Tensor) { b.Type = 5 }),
		"Ollama":                  changed(func(b *gguffile.Tensor) { b.Type = 4 }),
		"not whole blocks":        changed(func(b *gguffile.Tensor) { b.Type, b.Shape = 2, []int64{32, 16} }),
		"overflows":               changed(func(b *gguffile.Tensor) { b.Shape = []int64{1 << 31, 1 << 31} }),
		"not from 0":              changed(func(b *gguffile.Tensor) { b.Shape = []int64{-1} }),
		"9 dimensions":            changed(func(b *gguffile.Tensor) { b.Shape = make([]int64, 9) }),
	} {
		_, err := parse(content)
		testkit.Fails(t, err, tensor.ErrFormat, cause)
	}
}

func TestEveryPrefixIsNamedAsCutShort(t *testing.T) {
	whole := sample().Bytes()
	for n := range whole {
		_, err := parse(whole[:n])
		testkit.Fails(t, err, io.ErrUnexpectedEOF, "truncated")
	}
}

// zerosAfter is a file of any size.
type zerosAfter []byte

func (z zerosAfter) ReadAt(p []byte, off int64) (int, error) {
	clear(p)
	copy(p, z[min(off, int64(len(z))):])
	return len(p), nil
}

func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestHugeCountsAreRefusedInLittleMemory(t *testing.T) {
	counts := func(all ...uint64) []byte { return append([]byte("GGUF\x03\x00\x00\x00"), words(all...)...) }
	for _, n := range []uint64{1 << 29, 1 << 62, math.MaxUint64} {
		for size, cause := range map[int64]string{1 << 20: "truncated", 1 << 40: "limit"} {
			if n > 1<<40 {
				cause = "truncated"
			}
			for _, content := range [][]byte{
				counts(n, 0), counts(0, n), counts(0, 1, n), counts(1, 0, n), withKey("k", gguffile.Raw{Type: 8, Bytes: words(n)}),
				withKey("k", arrayOf(0, n)), withKey("k", arrayOf(8, n)), withKey("k", arrayOf(9, n)), withKey("k", arrayOf(12, n)),
			} {
				var err error
				if used := allocatedBy(func() { _, err = readHeader(zerosAfter(content), size) }); used > 1<<20 {
					t.Errorf("%q took %d bytes", content, used)
				}
				testkit.Fails(t, err, tensor.ErrFormat, cause)
			}
		}
	}
}

func FuzzHeader(f *testing.F) {
	f.Add(sample().Bytes(), uint16(0))
	f.Add(sample().Split(1, 3)[1].Bytes(), uint16(0))
	f.Add(file{Alignment: 8, Keys: []key{{Name: alignmentKey, Value: uint32(8)}}, Tensors: sample().Tensors}.Bytes(), uint16(9))
	f.Fuzz(func(t *testing.T, content []byte, zeros uint16) {
		size := int64(len(content)) + int64(zeros)
		h, err := readHeader(zerosAfter(content), size)
		piecemeal, piecemealErr := (&scanner{file: zerosAfter(content), size: size, minBlockBytes: format.StartBytes}).header()
		if fmt.Sprint(err) != fmt.Sprint(piecemealErr) || !reflect.DeepEqual(h, piecemeal) {
			t.Fatalf("got %v, %v; and in small blocks %v, %v", h, err, piecemeal, piecemealErr)
		}
		if err != nil {
			if !errors.Is(err, tensor.ErrFormat) || strings.ContainsFunc(err.Error(), func(r rune) bool { return r < ' ' }) {
				t.Fatalf("a bad error: %q", err)
			}
			return
		}
		if s, err := splitOf(h.metadata); err == nil && (s.index < 0 || s.index >= s.parts || s.parts > maxParts) {
			t.Fatalf("the file is %s", s)
		}
		var end int64
		for _, e := range h.entries {
			if e.size != e.Size() || e.size > 0 && (e.offset < end || e.offset+e.size > size) {
				t.Fatalf("%+v does not lie between %d and %d", e, end, size)
			}
			if e.size > 0 {
				end = e.offset + e.size
			}
		}
		for name, v := range h.metadata {
			again, err := parse(withKey(name, plain(v)))
			// Not ==, since any byte is a bool.
			if err != nil || again.metadata[name].Type() != v.Type() || again.metadata[name].String() != v.String() {
				t.Fatalf("key %q is %s %s, and then %s: %v", name, v.Type(), v, again.metadata[name], err)
			}
		}
	})
}

// plain returns a value as the writer takes it.
func plain(v format.Value) any {
	elements, nested := v.Any().([]format.Value)
	if !nested {
		return v.Any()
	}
	all := gguffile.Array{}
	for _, e := range elements {
		all = append(all, plain(e))
	}
	return all
}
