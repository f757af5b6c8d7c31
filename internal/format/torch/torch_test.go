package torch

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tensor"
	"github.com/penstock-go/penstock/internal/testkit"
	tf "github.com/penstock-go/penstock/internal/testkit/torchfile"
)

type folder map[string][]byte

func (f folder) finder(t *testing.T, variant string) format.Finder {
	fsys := fstest.MapFS{}
	for name, data := range f {
		fsys[name] = &fstest.MapFile{Data: data}
	}
	in, err := storage.In(t.Context(), fsys)
	testkit.Check(t, err)
	formats := []format.Format{safetensors.Format, Format}
	return format.Finder{In: in, Formats: formats, Known: formats, Variant: variant}
}

func (f folder) open(t *testing.T) (*format.Model, error) {
	m, _, err := f.finder(t, "").Open(".", func(format.Found) {})
	if err == nil {
		t.Cleanup(m.Close)
	}
	return m, err
}

var (
	four  = []byte("abcd")
	plain = tf.Bytes(0, 4)
)

func namesOf(m *format.Model) (names []string) {
	for _, e := range m.Entries {
		names = append(names, e.Name)
	}
	return names
}

func nested() tf.Value {
	ema := tf.Object("train.EMA", tf.Text("shadow"), tf.Bytes(1, 4))
	state := tf.Dict(tf.Int(0), tf.List(tf.Int(5), plain), tf.Ints(1, 2), plain, tf.Text("root"), "h\x00")
	return "}q\x00(" + tf.Text("state") + state + tf.Text("ema") + ema + tf.Text("run") + tf.Call("os.system", tf.Text("false")) + tf.Text("lrs") + tf.Ints(1, 2) + "u"
}

func TestNamesAndWhatIsPassedOver(t *testing.T) {
	m, err := folder{"a.pt": tf.Save(nested(), four, four)}.open(t)
	testkit.Check(t, err)
	if got := namesOf(m); !slices.Equal(got, []string{"state.0.1", "state.1.2"}) {
		t.Errorf("the tensors are %q", got)
	}
	if got := fmt.Sprint(m.NonTensors); got != "[{state.0.0 int} {state.root dict} {ema train.EMA} {run os.system} {lrs tuple}]" {
		t.Errorf("it passes over %s", got)
	}
	if len(m.Warnings) != 1 || !strings.Contains(m.Warnings[0], "4 bytes of tensors inside objects") {
		t.Errorf("the warnings are %q", m.Warnings)
	}
}

// doubled is a tuple with 2^levels ways to v.
func doubled(v tf.Value, levels int) tf.Value {
	return v + tf.Value(strings.Repeat("q\x00h\x00\x86", levels))
}

func TestRefusals(t *testing.T) {
	saved := func(v tf.Value) []byte { return tf.Save(v, four) }
	viewed := func(offset int64, shape, strides []int64) []byte {
		return saved(tf.View{DType: "uint8", StorageBytes: 4, Offset: offset, Shape: shape, Strides: strides}.Value())
	}
	good, pickled := saved(plain), tf.Pickle(plain)
	// A zip64 record that claims 2^40 entries, its locator, and an end that points to them.
	hugeCount := binary.LittleEndian.AppendUint64(append([]byte(zipMagic+"PK\x06\x06"), make([]byte, 28)...), 1<<40)
	hugeCount = append(append(hugeCount, make([]byte, 16)...), "PK\x06\x07\x00\x00\x00\x00\x04\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00PK\x05\x06"...)
	hugeCount = append(append(hugeCount, bytes.Repeat([]byte{0xff}, 16)...), 0, 0)
	for cause, content := range map[string][]byte{
		"old format":               []byte("\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19."),
		"Git LFS":                  []byte("version https://git-lfs.github.com/spec/v1\n"),
		"does not start":           {},
		"interrupted":              good[:len(good)-9],
		"archives lie end to end":  slices.Concat(saved(tf.List(plain)), good),
		"directory has more":       hugeCount,
		"without a data.pkl":       tf.Zip(zip.Store, folder{"x.npy": four}),
		"compressed":               tf.Zip(zip.Deflate, folder{"data.pkl": pickled}),
		`byte order is "big"`:      tf.Zip(zip.Store, folder{"data.pkl": pickled, "byteorder": []byte("big")}),
		"TorchScript":              tf.Zip(zip.Store, folder{"data.pkl": pickled, "constants.pkl": nil}),
		"not in the zip":           tf.Save(plain),
		"are not 5 elements":       saved(tf.Bytes(0, 5)),
		"[1] and the offset 1":     viewed(1, []int64{4}, []int64{1}),
		"[] and the offset 4":      viewed(4, nil, nil),
		"beyond its storage":       viewed(0, []int64{5, 5}, []int64{1 << 62, 1 << 62}),
		"are not counts":           viewed(3, []int64{2}, []int64{-1}),
		"overflows":                viewed(0, []int64{1 << 40, 1 << 40}, []int64{0, 0}),
		"views that expand":        viewed(0, []int64{1 << 50}, []int64{0}),
		"state_dict()":             saved(tf.Object("my.Net", tf.Text("w"), plain)),
		`have the name "a.b"`:      saved(tf.Dict(tf.Text("a.b"), plain, tf.Text("a"), tf.Dict(tf.Text("b"), plain))),
		"is not UTF-8":             saved(tf.Dict(tf.Text("\xff"), plain)),
		"limit of 4096 bytes":      saved(tf.Dict(tf.Text(strings.Repeat("n", 5000)), plain)),
		"nested deeper":            saved(plain + tf.Value(strings.Repeat("\x85", 100_000))),
		"shared references repeat": saved(doubled(plain, 60)),
		"more memory than":         saved("Nr\xff\xff\xff\xff"),
	} {
		t.Run(cause, func(t *testing.T) {
			_, err := folder{"a.pt": content}.open(t)
			testkit.Fails(t, err, tensor.ErrFormat, cause)
		})
	}
	_, err := folder{"a.pt": bytes.Replace(good, []byte("cpu"), []byte("gpu"), 1)}.open(t)
	testkit.Fails(t, err, tensor.ErrChecksum, "data.pkl")
	// Sharing among values that hold no tensor costs nothing.
	_, err = folder{"a.pt": saved(tf.List(doubled("N", 60), plain))}.open(t)
	testkit.Check(t, err)
}

func TestATensorThatCannotBeLoadedFailsOnlyIfWanted(t *testing.T) {
	m, err := folder{"a.pt": tf.Save(tf.Dict(tf.Text("w"), plain, tf.Text("s"), tf.Call("torch._utils._rebuild_sparse_tensor")), four)}.open(t)
	testkit.Check(t, err)
	testkit.Fails(t, m.Incomplete(storage.FS{}, nil), tensor.ErrFormat, `"s"`, "to_dense")
	testkit.Check(t, m.Incomplete(storage.FS{}, func(t tensor.Info) bool { return t.Name == "w" }))
}

func TestWhatAFolderStandsFor(t *testing.T) {
	for _, c := range []struct{ files, variant, want string }{
		{"pytorch_model.bin model.safetensors", "", "model.safetensors"},
		{"pytorch_model.bin.index.json other.safetensors __0_0.distcp .metadata", "", "other.safetensors"},
		{"pytorch_model.bin training_args.bin optimizer.pt rng_state_0.pth extra.pt", "", "pytorch_model.bin"},
		{"pytorch_model.bin pytorch_model.fp16.bin", "", "pytorch_model.bin"},
		{"pytorch_model.bin pytorch_model.fp16.bin", "fp16", "pytorch_model.fp16.bin"},
		{"pytorch_model-00001-of-00002.bin pytorch_model.bin.index.json pytorch_model.bin.index.fp16.json", "", "pytorch_model.bin.index.json"},
		{"pytorch_model.bin.index.json pytorch_model.bin.index.fp16.json", "fp16", "pytorch_model.bin.index.fp16.json"},
		{"mp_rank_00_model_states.pt zero_pp_rank_0_mp_rank_00_optim_states.pt tokenizer.bin ._x.pt", "", "mp_rank_00_model_states.pt"},
		{"pytorch_model-00001-of-00002.bin", "", "no pytorch_model.bin.index.json"},
		{"consolidated.00.pth consolidated.01.pth", "", "several models"},
		{"a.pt a.ckpt", "", "several models"},
		{"training_args.bin", "", "no model of another name"},
	} {
		f := folder{}
		for name := range strings.FieldsSeq(c.files) {
			f[name] = nil
		}
		if found, err := f.finder(t, c.variant).Find("."); found.Name != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%+v: got %q, %v", c, found.Name, err)
		}
	}
}

func TestIndex(t *testing.T) {
	f := folder{
		"pytorch_model.bin.index.json": []byte(`{"weight_map":{"a":"1.bin","b":"2.bin"}}`),
		"1.bin":                        tf.Save(tf.Dict(tf.Text("a"), plain, tf.Text("b"), plain), four),
		"2.bin":                        tf.Save(tf.Dict(tf.Text("b"), plain), four),
	}
	m, err := f.open(t)
	testkit.Check(t, err)
	if !slices.Equal(namesOf(m), []string{"a", "b"}) || m.Entries[1].Pieces[0].File != 1 || len(m.PassedOver) != 1 || !m.Checksums {
		t.Errorf("got %+v", m)
	}
	delete(f, "2.bin")
	m, err = f.open(t)
	testkit.Check(t, err)
	testkit.Fails(t, m.Incomplete(f.finder(t, "").In, nil), fs.ErrNotExist, "2.bin")
}

// twoRanks has a tensor of 8 bytes in two chunks, after change has had its way with them.
func twoRanks(change func(second *tf.Chunk)) folder {
	item := tf.Save(plain, four)
	first := tf.Chunk{Start: []int64{0}, Shape: []int64{4}, File: "__0_0.distcp", Size: int64(len(item))}
	second := tf.Chunk{Start: []int64{4}, Shape: []int64{4}, File: "__1_0.distcp", Off: 3, Size: first.Size}
	change(&second)
	return folder{metadataName: tf.Metadata([]int64{8}, first, second), "__0_0.distcp": item, "__1_0.distcp": append([]byte("pad"), item...)}
}

func TestDistributed(t *testing.T) {
	f := twoRanks(func(*tf.Chunk) {})
	m, err := f.open(t)
	testkit.Check(t, err)
	if p := m.Entries[0].Pieces[1]; !bytes.Equal(f["__1_0.distcp"][p.Off:][:p.Size], four) || p.Start[0] != 4 || m.NonTensors[0].Name != "lr" {
		t.Errorf("got %+v", m)
	}
	byName, _, err := f.finder(t, "").Open(metadataName, func(format.Found) {})
	if testkit.Check(t, err); !reflect.DeepEqual(byName.Entries, m.Entries) {
		t.Errorf("its metadata file stands for %+v", byName.Entries)
	}
	for cause, change := range map[string]func(*tf.Chunk){
		"within the folder": func(c *tf.Chunk) { c.File = "../x" },
		"stream.zstd/1": func(c *tf.Chunk) {
			c.More = []tf.Value{tf.Text("transform_descriptors"), tf.List(tf.Text("stream.zstd/1"))}
		},
		"overlaps":        func(c *tf.Chunk) { c.Start[0] = 3 },
		"leave a gap":     func(c *tf.Chunk) { c.Shape[0] = 0 },
		"not within its":  func(c *tf.Chunk) { c.Start[0] = 5 },
		"different saves": func(c *tf.Chunk) { c.Shape[0] = 3 },
		"two chunks":      func(c *tf.Chunk) { c.File, c.Off = "__0_0.distcp", 0 },
		"does not start":  func(c *tf.Chunk) { c.Off = 0 },
	} {
		_, err := twoRanks(change).open(t)
		testkit.Fails(t, err, tensor.ErrFormat, cause)
	}
	_, err = twoRanks(func(c *tf.Chunk) { c.Size++ }).open(t)
	testkit.Fails(t, err, io.ErrUnexpectedEOF, "truncated")
	delete(f, "__1_0.distcp")
	_, err = f.open(t)
	testkit.Fails(t, err, fs.ErrNotExist, "__1_0.distcp")
	delete(f, metadataName)
	_, err = f.open(t)
	testkit.Fails(t, err, fs.ErrNotExist, "hidden file")
}

// checkOpen fails if the folder opens with a piece that a load could not read and place.
func checkOpen(t *testing.T, f folder) {
	m, err := f.open(t)
	if err != nil {
		return
	}
	for _, e := range m.Entries {
		testkit.Check(t, e.CheckPieces(func(int) string { return "" }))
		for _, p := range e.Pieces {
			if p.Off < 0 || p.Size < 0 || p.Off+p.Size > m.Files[p.File].Size() {
				t.Fatalf("%+v is not within its file", p)
			}
			if p.Strides != nil && e.Size() < 1<<20 {
				rows, g, err := e.PlanGather(&p, tensor.Whole(e.Shape), nil)
				if err != nil || rows.Off+(rows.Count-1)*rows.Stride+rows.Size != p.Off+p.Size {
					t.Fatalf("%+v is read as %+v, %v", p, rows, err)
				}
				g.Run(make([]byte, e.Size()), make([]byte, rows.Size*rows.Count))
			}
		}
	}
}

// The archive is made around the input, whose changes its CRC would otherwise catch.
func FuzzPickles(f *testing.F) {
	f.Add(tf.Pickle(nested()))
	f.Add(tf.Pickle(tf.View{DType: "float4_e2m1fn_x2", StorageBytes: 4, Shape: []int64{2, 2}, Strides: []int64{1, 2}}.Value()))
	ranks := twoRanks(func(*tf.Chunk) {})
	f.Add(ranks[metadataName])
	f.Fuzz(func(t *testing.T, pickled []byte) {
		checkOpen(t, folder{"a.pt": tf.Zip(zip.Store, folder{"data.pkl": pickled, "data/0": four, "data/1": four})})
		ranks[metadataName] = pickled
		checkOpen(t, ranks)
	})
}

func FuzzArchive(f *testing.F) {
	f.Add(tf.Save(plain, four))
	f.Fuzz(func(t *testing.T, content []byte) { checkOpen(t, folder{"a.pt": content}) })
}
