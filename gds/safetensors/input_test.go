//go:build linux

package safetensors

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/penstock-go/penstock/internal/testkit"
)

const oneByte = `{"dtype":"U8","shape":[1],"data_offsets":[0,1]}`

func TestEveryDType(t *testing.T) {
	var all []Tensor
	for bits, list := range map[int]string{
		4: "F4", 6: "F6_E2M3 F6_E3M2", 8: "BOOL U8 I8 F8_E5M2 F8_E4M3 F8_E8M0 F8_E4M3FNUZ F8_E5M2FNUZ",
		16: "I16 U16 F16 BF16", 32: "I32 U32 F32", 64: "C64 F64 I64 U64",
	} {
		for name := range strings.FieldsSeq(list) {
			all = append(all, Tensor{Info: Info{Name: name, DType: DType(name), Shape: []int64{3, 8}}, Data: Data{Host: testkit.Random(uint64(len(all)), 3*bits)}})
		}
	}
	eachTarget(t, func(on side) {
		m, dir := on.loads(oneFile(on, all), nil, all), on.TempDir()
		check(on, on.startSave(on.Context(), dir, m.Tensors, nil).Wait())
		on.loads(dir, nil, all)
	})
}

func TestLegalOddities(t *testing.T) {
	one := []Tensor{{Info: Info{Name: "a", DType: U8, Shape: []int64{1}}, Data: Data{Host: []byte{0}}}}
	cases := map[string][]Tensor{
		`{}`: nil, `{"__metadata__":null}`: nil, `{"__metadata__":{"":""}}`: nil,
		" \n{ \"a\" :\t" + oneByte + "\r}  ":                                              one,
		`{"a":{"data_offsets":[0,1],"x":[{"y":-1e3},null,"]"],"shape":[1],"dtype":"U8"}}`: one,
		`{"\u0061":` + oneByte + `,"__metadata__":{"k":"\ud83d\ude00\ufffd\\ud800"}}`:     one,
		`{"":{"dtype":"U8","shape":[],"data_offsets":[0,1]}}`:                             {{Info: Info{Name: "", DType: U8, Shape: nil}, Data: one[0].Data}},
		`{"a":` + oneByte + `,"z":{"dtype":"F64","shape":[5,0],"data_offsets":[0,0]}}`:    {one[0], {Info: Info{Name: "z", DType: F64, Shape: []int64{5, 0}}}},
		`{"z":{"dtype":"F4","shape":[0],"data_offsets":[0,0]}}`:                           {{Info: Info{Name: "z", DType: F4, Shape: []int64{0}}}},
	}
	eachTarget(t, func(on side) {
		for header, want := range cases {
			size := 0
			for _, x := range want {
				size += len(x.Host)
			}
			on.Run(header, func(t *testing.T) {
				side{t, on.gpu, on.host}.loads(testkit.File(t, raw(header, size)), nil, want)
			})
		}
	})
}

func TestBadFilesNameTheirCause(t *testing.T) {
	entry := func(fields string) []byte { return raw(`{"a":{`+fields+`}}`, 1) }
	for cause, content := range map[string][]byte{
		"Git LFS pointer":     []byte("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"),
		"GGUF":                []byte("GGUF\x03\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00"),
		"PyTorch file, not":   []byte("PK\x03\x04\x00\x00\x08\x08\x00\x00"),
		"Python pickle":       []byte("\x80\x02}q\x00(X\x01\x00\x00\x00a"),
		"pickle, not":         []byte("\x80\x04\x95\x10\x00\x00\x00\x00\x00\x00\x00}"),
		"HTML":                []byte("<!DOCTYPE html><html>"),
		"starts with zeros":   make([]byte, 4096),
		"after its last":      raw(`{}`, 1),
		`"a" twice`:           raw(`{"a":`+oneByte+`,"\u0061":`+oneByte+`}`, 1),
		"overlaps":            raw(`{"a":`+oneByte+`,"b":`+oneByte+`}`, 1),
		"UTF-8":               raw("{\"\xff\":"+oneByte+"}", 1),
		"surrogate":           raw(`{"\ud800x":`+oneByte+"}", 1),
		"followed by":         raw("{}\x00", 0),
		"not a string":        raw(`{"__metadata__":{"k":1}}`, 0),
		`tensor "\x1b[2J"`:    raw(`{"\u001b[2J":null}`, 0),
		"gap":                 entry(`"dtype":"U8","shape":[1],"data_offsets":[1,2]`),
		"no dtype":            entry(`"DType":"U8","shape":[1],"data_offsets":[0,1]`),
		"dtype twice":         entry(`"dtype":"U8","dtype":"U8","shape":[1],"data_offsets":[0,1]`),
		`unknown dtype "u8"`:  entry(`"dtype":"u8","shape":[1],"data_offsets":[0,1]`),
		"more than 2":         entry(`"dtype":"U8","shape":[1],"data_offsets":[0,1,1]`),
		"make 2 bytes":        entry(`"dtype":"U8","shape":[2],"data_offsets":[0,1]`),
		"whole bytes":         entry(`"dtype":"F4","shape":[3],"data_offsets":[0,1]`),
		"overflows":           entry(`"dtype":"U8","shape":[4294967296,4294967296],"data_offsets":[0,0]`),
		`"-1" is not a whole`: entry(`"dtype":"U8","shape":[-1],"data_offsets":[0,1]`),
		`"1.0" is not`:        entry(`"dtype":"U8","shape":[1.0],"data_offsets":[0,1]`),
	} {
		t.Run(cause, func(t *testing.T) {
			name := testkit.File(t, content)
			_, err := Inspect(name)
			testkit.Fails(t, err, ErrFormat, name)
			if !strings.Contains(strings.ReplaceAll(err.Error(), name, ""), cause) {
				t.Fatal(err)
			}
		})
	}
}

func TestEveryPrefixIsNamedAsCutShort(t *testing.T) {
	dir := foreignShards(t, t.TempDir(), byteTensors(1, 9, 9))
	for _, name := range []string{foreignShard(1, 2), indexName} {
		whole, err := os.ReadFile(filepath.Join(dir, name))
		check(t, err)
		for n := range whole {
			put(t, dir, name, whole[:n])
			_, err := Inspect(dir)
			testkit.Fails(t, err, io.ErrUnexpectedEOF, "truncated", name)
		}
	}
}

func TestHugeHeadersAreRefusedInLittleMemory(t *testing.T) {
	const size = 4 * mib
	for cause, header := range map[string]string{
		"the limit is":   "",
		"nested more":    `{"a":{"x":` + strings.Repeat("[", size),
		"128 deep":       `{"a":` + strings.Repeat(`{"x":`, size/5),
		"more than 1024": `{"a":{"shape":[` + strings.Repeat("1,", size/2),
		"whole number":   `{"a":{"shape":[` + strings.Repeat("1", size),
	} {
		content := raw(header, 0)
		if header == "" {
			content = []byte("\x01\xe1\xf5\x05\x00\x00\x00\x00{") // 100,000,001
		}
		name := testkit.File(t, content)
		check(t, os.Truncate(name, 200*mib))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Inspect(name)
		runtime.ReadMemStats(&after)
		testkit.Fails(t, err, ErrFormat, cause)
		if used := after.TotalAlloc - before.TotalAlloc; used > mib || len(err.Error()) > kib {
			t.Errorf("%s: took %d bytes, and a message of %d", cause, used, len(err.Error()))
		}
	}
}

func TestBadIndexes(t *testing.T) {
	root := t.TempDir()
	outside := put(t, root, "outside.safetensors", encode(t, byteTensors(1, 1)))
	dir := filepath.Join(root, "model")
	put(t, dir, "s", encode(t, byteTensors(1, 1, 1)))
	check(t, syscall.Mkfifo(filepath.Join(dir, "fifo"), 0o600))
	for _, c := range []struct {
		weights, cause string
		is             error
	}{
		{`{"t0":"../outside.safetensors"}`, "within its folder", ErrFormat},
		{`{"t0":"sub/../s"}`, "within its folder", ErrFormat},
		{`{"t0":"` + outside + `"}`, "within its folder", ErrFormat},
		{`{"t0":""}`, "within its folder", ErrFormat},
		{`{"t0":"s","t1":"s","t2":"z"}`, `shard "z", 2 of 2, is missing`, fs.ErrNotExist},
		{`{"t0":"s","t1":"s","t2":"s"}`, "does not have it", ErrFormat},
		{`{"t0":"s","t0":"s"}`, "twice", ErrFormat},
		{`null,"weight_map":{}`, "twice", ErrFormat},
		{`null`, "no weight_map", ErrFormat},
		{`{"t0":"fifo"}`, `shard "fifo": not a regular file`, syscall.ESPIPE},
	} {
		put(t, dir, indexName, []byte(`{"weight_map":`+c.weights+`}`))
		_, err := Inspect(dir)
		testkit.Fails(t, err, c.is, c.cause)
	}
}

func TestFoldersWithoutOneModel(t *testing.T) {
	for files, cause := range map[string]string{
		"config.json": "neither", "pytorch_model.bin": "PyTorch", "q4.gguf": "GGUF",
		foreignShard(0, 2): "has shards", "a.safetensors b.safetensors": "several",
	} {
		dir := t.TempDir()
		for name := range strings.FieldsSeq(files) {
			put(t, dir, name, raw("{}", 0))
		}
		if _, err := Inspect(dir); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: %v", files, err)
		}
	}
}

func TestHuggingFaceCache(t *testing.T) {
	on, repo, want := side{T: t, host: hostHandle(t)}, t.TempDir(), byteTensors(1, 100, 200)
	blobs, snapshot := foreignShards(t, filepath.Join(repo, "blobs"), want), filepath.Join(repo, "snapshots/abc")
	put(t, repo, "refs/main", []byte("abc"))
	check(t, os.MkdirAll(snapshot, 0o755))
	for i, name := range names(t, blobs) {
		hash := strings.Repeat("f", i+1)
		check(t, os.Rename(filepath.Join(blobs, name), filepath.Join(blobs, hash)))
		check(t, os.Symlink("../../blobs/"+hash, filepath.Join(snapshot, name)))
	}
	for _, path := range []string{repo, snapshot, filepath.Join(snapshot, indexName)} {
		on.loads(path, nil, want)
	}
	check(t, os.Remove(filepath.Join(blobs, "f")))
	_, err := Inspect(snapshot)
	testkit.Fails(t, err, fs.ErrNotExist, "is missing", "symbolic link")

	// A save replaces the link, and leaves the blob, which other snapshots share.
	blob, err := os.ReadFile(filepath.Join(blobs, "fff"))
	check(t, err)
	check(t, Save(t.Context(), on.host, snapshot, want, &SaveOptions{MaxShardBytes: 1}))
	on.loads(snapshot, nil, want)
	testkit.FileHolds(t, filepath.Join(blobs, "fff"), blob)
}

func TestAnErrorInAnIndexHasItsPlace(t *testing.T) {
	for text, place := range map[string]string{
		"{\n  \"weight_map\": {\n    \"é\": \"s\"\n    \"b\": \"s\"\n  }\n}": "line 4, column 5:",
		"\ufeff{\r\n\"weight_map\": {\"é\": \"s\",}}":                        "line 2, column 25:",
		"{" + strings.Repeat("\n", 100_000) + " x}":                          "line 100001, column 2:",
	} {
		_, err := Inspect(put(t, t.TempDir(), indexName, []byte(text)))
		testkit.Fails(t, err, ErrFormat, place)
	}
}
