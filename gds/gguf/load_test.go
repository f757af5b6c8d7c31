//go:build linux

package gguf

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/weights"
	ggufformat "github.com/penstock-go/penstock/internal/format/gguf"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/gguffile"
	"github.com/penstock-go/penstock/internal/testkit/handles"
)

type folder = fstest.MapFS

var hostHandle = handles.Host

type (
	file = gguffile.File
	key  = gguffile.Key
)

const alignmentKey = "general.alignment"

var check = testkit.Check

func numberOf(dtype DType) (number uint32) {
	for ggufformat.DTypeOf(number) != dtype {
		number++
	}
	return number
}

func random(name string, dtype DType, shape ...int64) gguffile.Tensor {
	data := testkit.Random(uint64(name[len(name)-1])<<8+uint64(numberOf(dtype)), int(Info{DType: dtype, Shape: shape}.Size()))
	return gguffile.Tensor{Name: name, Type: numberOf(dtype), Shape: shape, Data: data}
}

// eachSource gives the files on a disk and in memory, with the name of their folder.
func eachSource(t *testing.T, files folder, test func(fsys fs.FS, dir string)) {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, files))
	test(nil, dir)
	test(files, ".")
}

func holds(t *testing.T, got []Tensor, want ...gguffile.Tensor) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %d tensors, want %d", len(got), len(want))
	}
	for i, w := range want {
		g := got[i]
		if g.Name != w.Name || numberOf(g.DType) != w.Type || !slices.Equal(g.Shape, w.Shape) {
			t.Fatalf("got %+v, want %s %d %v", g.Info, w.Name, w.Type, w.Shape)
		}
		if g.GPU != nil {
			g.Host = make([]byte, g.GPU.Len())
			check(t, g.GPU.CopyTo(g.Host))
		}
		testkit.SameBytes(t, w.Name, g.Host, w.Data)
	}
}

// everyType has each type's number, name, and the elements and bytes of its block, from ggml's structs.
const everyType = `0 F32 1 4, 1 F16 1 2, 30 BF16 1 2, 28 F64 1 8, 24 I8 1 1, 25 I16 1 2, 26 I32 1 4, 27 I64 1 8,
	2 Q4_0 32 18, 3 Q4_1 32 20, 6 Q5_0 32 22, 7 Q5_1 32 24, 8 Q8_0 32 34, 9 Q8_1 32 36, 20 IQ4_NL 32 18,
	10 Q2_K 256 84, 11 Q3_K 256 110, 12 Q4_K 256 144, 13 Q5_K 256 176, 14 Q6_K 256 210, 15 Q8_K 256 292,
	16 IQ2_XXS 256 66, 17 IQ2_XS 256 74, 18 IQ3_XXS 256 98, 19 IQ1_S 256 50, 21 IQ3_S 256 110, 22 IQ2_S 256 82,
	23 IQ4_XS 256 136, 29 IQ1_M 256 56, 34 TQ1_0 256 54, 35 TQ2_0 256 66, 39 MXFP4 32 17, 40 NVFP4 64 36,
	41 Q1_0 128 18, 42 Q2_0 64 18`

func TestEveryWayToLoad(t *testing.T) {
	t.Run("host", func(t *testing.T) { loadEveryWay(t, hostHandle(t)) })
	t.Run("gpu", func(t *testing.T) { loadEveryWay(t, handles.GPU(t, gds.ModeStaged)) })
}

func loadEveryWay[H Handle](t *testing.T, h H) {
	// Each tensor is two rows of three blocks. cut is the middle block of each row.
	var all, cut []gguffile.Tensor
	for line := range strings.SplitSeq(everyType, ",") {
		var x gguffile.Tensor
		var elems, bytes int64
		_, err := fmt.Sscan(line, &x.Type, &x.Name, &elems, &bytes)
		if err != nil || string(ggufformat.DTypeOf(x.Type)) != x.Name {
			t.Fatalf("%s is %s: %v", line, ggufformat.DTypeOf(x.Type), err)
		}
		x.Shape, x.Data = []int64{2, 3 * elems}, testkit.Random(uint64(x.Type), int(6*bytes))
		all = append(all, x)
		x.Shape, x.Data = []int64{2, elems}, slices.Concat(x.Data[bytes:2*bytes], x.Data[4*bytes:5*bytes])
		cut = append(cut, x)
	}
	blob := file{Version: 2, Alignment: 64, Keys: []key{{Name: alignmentKey, Value: uint32(64)}}, Tensors: all}.Bytes()
	eachSource(t, folder{"sha256-0a1b": {Data: blob}}, func(fsys fs.FS, dir string) {
		name := filepath.Join(dir, "sha256-0a1b")
		loads := func(opts *LoadOptions, want ...gguffile.Tensor) {
			t.Helper()
			m, err := Load(t.Context(), h, name, inFormat(opts, fsys))
			check(t, err)
			holds(t, m.Tensors, want...)
			holds(t, []Tensor{*m.Tensor(want[0].Name)}, want[0])
			check(t, m.Free())
		}
		loads(nil, all...)
		loads(&LoadOptions{Slice: Shard(-1, 1, 3)}, cut...)
		loads(&LoadOptions{Slice: Shard(-1, 1, 3), Filter: func(x Info) bool { slices.Reverse(x.Shape); return true }}, cut...)

		q4 := all[8]
		lower := gguffile.Tensor{Name: "lower", Type: q4.Type, Shape: []int64{1, 96}, Data: q4.Data[54:]}
		own := make([]byte, 54)
		var handed []Tensor
		var done int64
		loads(&LoadOptions{
			Filter: func(x Info) bool { return x.DType == Q4_0 },
			Parts: func(Info) ([]Part, error) {
				return []Part{{Name: "lower", Slice: &Slice{Dim: 0, Start: 1, End: 2}}}, nil
			},
			Into:       func(Info) (Data, error) { return Data{Host: own}, nil },
			OnTensor:   func(x Tensor) error { handed = append(handed, x); return nil },
			OnProgress: func(n, _ int64) { done = n },
		}, lower)
		holds(t, handed, lower)
		testkit.SameBytes(t, "the caller's memory", own[:done], lower.Data)

		corner := func(start int64) *LoadOptions {
			return &LoadOptions{
				Filter: func(x Info) bool { return x.DType == Q4_0 },
				Parts: func(Info) ([]Part, error) {
					return []Part{{Name: "lower", Slice: &Slice{Dim: 0, Start: 1, End: 2}, More: []Slice{{Dim: 1, Start: start, End: 96}}}}, nil
				},
			}
		}
		lower.Shape, lower.Data = []int64{1, 64}, lower.Data[18:]
		loads(corner(32), lower)
		_, err := Load(t.Context(), h, name, inFormat(corner(16), fsys))
		testkit.Fails(t, err, fs.ErrInvalid, "block")

		rest := all
		for x, err := range Tensors(t.Context(), h, name, inFormat(&LoadOptions{ReadAheadBytes: 2000}, fsys)) {
			check(t, err)
			holds(t, []Tensor{x.Tensor}, rest[0])
			check(t, x.Free())
			rest = rest[1:]
		}
		if len(rest) > 0 {
			t.Errorf("the loop missed %d tensors", len(rest))
		}

		_, err = Load(t.Context(), h, name, inFormat(&LoadOptions{Slice: Shard(1, 0, 2)}, fsys))
		testkit.Fails(t, err, fs.ErrInvalid, `"Q4_0"`, "32 at a time", "only between blocks")
	})
}

func three() file {
	return file{
		Keys:    []key{{Name: "general.name", Value: "x"}},
		Tensors: []gguffile.Tensor{random("a", Q8_0, 2, 32), random("b", F32), random("c", F32, 8)},
	}
}

func asParts(stem string, all []file) folder {
	files := folder{}
	for i, p := range all {
		files[gguffile.PartName(stem, i, len(all))] = &fstest.MapFile{Data: p.Bytes()}
	}
	return files
}

func TestSplitModelFromAnyPart(t *testing.T) {
	h, parts := hostHandle(t), three().Split(0, 2, 1)
	parts[1].Alignment = 128
	parts[1].Keys = append(parts[1].Keys, key{Name: alignmentKey, Value: uint32(128)})
	parts[2].Keys = append(parts[2].Keys, key{Name: "general.name", Value: "y"}, key{Name: alignmentKey, Value: uint32(32)})
	eachSource(t, asParts("m-7b", parts), func(fsys fs.FS, dir string) {
		path := func(i int) string { return filepath.Join(dir, gguffile.PartName("m-7b", i, 3)) }
		for _, name := range []string{dir, path(0), path(1), path(2)} {
			m, err := Load(t.Context(), h, name, inFormat(nil, fsys))
			check(t, err)
			holds(t, m.Tensors, three().Tensors...)
			if want := []Conflict{{Key: "general.name", Files: [2]string{path(0), path(2)}}}; m.TypedMetadata["general.name"].Any() != "x" || !slices.Equal(m.Conflicts, want) {
				t.Errorf("got %v and %v", m.Metadata, m.Conflicts)
			}
		}
	})
}

func TestBadSplitsNameTheirCause(t *testing.T) {
	first, second := gguffile.PartName("m", 0, 2), gguffile.PartName("m", 1, 2)
	parts := func() []file { return three().Split(1, 2) }
	changed := func(change func(*file)) []byte {
		p := parts()[1]
		change(&p)
		return p.Bytes()
	}
	whole := parts()[1].Bytes()
	for _, c := range []struct {
		second []byte
		is     error
		cause  string
	}{
		{nil, fs.ErrNotExist, `part 2 of 2, "` + second + `", is missing`},
		{whole[:len(whole)-1], io.ErrUnexpectedEOF, second + `": the file is truncated`},
		{three().Bytes(), ErrFormat, "a whole model"},
		{parts()[0].Bytes(), ErrFormat, "this is part 1 of 2"},
		{three().Split(1, 1, 1)[1].Bytes(), ErrFormat, "this is part 2 of 3"},
		{changed(func(p *file) { p.Tensors[0].Name = "a" }), ErrFormat, `"a" is in both`},
		{changed(func(p *file) { p.Tensors = p.Tensors[:1] }), ErrFormat, "they have 2 tensors"},
		{changed(func(p *file) { p.Keys = p.Keys[1:] }), ErrFormat, "has no split.no"},
		{changed(func(p *file) { p.Keys[0].Value = int8(-1) }), ErrFormat, "whole number"},
		{changed(func(p *file) { p.Keys[1].Value = uint64(1 << 40) }), ErrFormat, "from 0 to 65535"},
	} {
		files := folder{first: {Data: parts()[0].Bytes()}}
		if c.second != nil {
			files[second] = &fstest.MapFile{Data: c.second}
		}
		eachSource(t, files, func(fsys fs.FS, dir string) {
			_, err := weights.Inspect(t.Context(), filepath.Join(dir, first), inFormat(nil, fsys))
			testkit.Fails(t, err, c.is, c.cause)
		})
	}
	for name, cause := range map[string]string{"sha256-0a1b": "the other parts are missing", first: "named as part 00001"} {
		_, err := InspectFS(t.Context(), folder{name: {Data: whole}}, name)
		if !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestMergedModelIsWhole(t *testing.T) {
	merged := three().Split(3)[0]
	merged.Keys[1].Value = uint16(0)
	m, err := Load(t.Context(), hostHandle(t), testkit.File(t, merged.Bytes()), nil)
	check(t, err)
	holds(t, m.Tensors, merged.Tensors...)
}

func TestFolders(t *testing.T) {
	h := hostHandle(t)
	// The file to load is marked with a star.
	for _, c := range []struct{ files, variant, cause string }{
		{files: "*m.gguf mmproj-f16.gguf ._m.gguf model.safetensors"},
		{files: "mmproj-f16.gguf", cause: `no model, only "mmproj-f16.gguf"`},
		{files: "m-Q4_0.gguf *BF16/m-BF16.gguf mmproj-BF16.gguf", variant: "BF16"},
		{files: "*m-Q4_0.gguf imatrix.gguf"},
		{files: "*snapshots/abc/m.GGUF"},
		{files: "m-IQ4_XS.gguf *m.Q4_XS.gguf m-F16.gguf", variant: "q4_xs"},
		{files: "m-BF16.gguf *m-F16.gguf mmproj-m-F16.gguf", variant: "F16"},
		{files: "snapshots/abc/m-Q2_K.gguf *snapshots/abc/Q8_0/m-Q8_0.gguf", variant: "Q8_0"},
		{files: "m.gguf m.Q8_0.gguf", cause: `several models: "m.Q8_0.gguf", "m.gguf"`},
		{files: "m-Q8_0.gguf", variant: "Q4_0", cause: `no variant "Q4_0", only "m-Q8_0.gguf"`},
		{files: "Q8_0/m-Q8_0.gguf", cause: `not searched: "Q8_0"`},
		{files: "model.safetensors", cause: "only safetensors"},
	} {
		files := folder{}
		for name := range strings.FieldsSeq(c.files) {
			files[name] = &fstest.MapFile{Data: file{}.Bytes()}
			if bare, marked := strings.CutPrefix(name, "*"); marked {
				delete(files, name)
				files[bare] = &fstest.MapFile{Data: three().Bytes()}
			}
		}
		eachSource(t, files, func(fsys fs.FS, dir string) {
			m, err := Load(t.Context(), h, dir, inFormat(&LoadOptions{Variant: c.variant}, fsys))
			if c.cause == "" {
				check(t, err)
				holds(t, m.Tensors, three().Tensors...)
			} else if !strings.Contains(fmt.Sprint(err), c.cause) {
				t.Errorf("%s: %v", c.files, err)
			}
		})
	}
}

func TestParsingIsCancelled(t *testing.T) {
	var f file
	for i := range 40_000 {
		f.Keys = append(f.Keys, key{Name: fmt.Sprint(i), Value: ""})
	}
	eachSource(t, folder{"m": {Data: f.Bytes()}}, func(fsys fs.FS, dir string) {
		_, err := weights.Inspect(testkit.EndingContext(t, 6), filepath.Join(dir, "m"), inFormat(nil, fsys))
		testkit.Fails(t, err, context.Canceled)
	})
}

func TestBadArguments(t *testing.T) {
	name := testkit.File(t, three().Bytes())
	_, err := Load(t.Context(), (*aio.Handle)(nil), name, nil)
	testkit.Fails(t, err, fs.ErrInvalid, "handle")
	_, err = Load(nil, hostHandle(t), name, nil) //nolint:staticcheck // the mistake under test
	testkit.Fails(t, err, fs.ErrInvalid, "context")
	_, err = Load(t.Context(), hostHandle(t), name, &LoadOptions{Variant: "Q8_0"})
	testkit.Fails(t, err, fs.ErrInvalid, "variant")
	for _, failure := range Tensors(t.Context(), hostHandle(t), name+"x", nil) {
		err = failure
	}
	testkit.Fails(t, err, fs.ErrNotExist, name+"x")
}

func TestGetWantsTheExactType(t *testing.T) {
	c, err := Inspect(testkit.File(t, file{Keys: []key{{Name: "n", Value: uint8(7)}, {Name: "nested", Value: gguffile.Array{[]string{"x"}}}}}.Bytes()))
	check(t, err)
	nested, err := Get[[]Value](c.TypedMetadata, "nested")
	if got := fmt.Sprint(nested); err != nil || got != `[["x"]]` || c.Metadata["n"] != "7" {
		t.Errorf("got %s, %v, and the text %q", got, err, c.Metadata)
	}
	_, err = Get[uint32](c.TypedMetadata, "n")
	testkit.Fails(t, err, fs.ErrInvalid, "uint8", "uint32")
	_, err = Get[string](c.TypedMetadata, "absent")
	testkit.Fails(t, err, fs.ErrNotExist, "absent")
}
