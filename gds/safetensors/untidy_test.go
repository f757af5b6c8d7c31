//go:build linux

package safetensors

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/testkit"
)

// An untidy folder is written as "FILE=CONTENT ...". The content of a safetensors file is its tensors' letters, where
// a capital is that tensor with other bytes. That of an index is "a:SHARD,b:SHARD". Any other is in single quotes.
type untidy string

func lettered(letters string) (all []Tensor) {
	for _, c := range letters {
		all = append(all, random(uint64(c), strings.ToLower(string(c)), U8, 4))
	}
	return all
}

func (u untidy) files(t *testing.T) fstest.MapFS {
	files := fstest.MapFS{}
	expand := strings.NewReplacer("$1", foreignShard(0, 2), "$2", foreignShard(1, 2), "$I", indexName, "$D", "diffusion_pytorch_model", "$S", fileSuffix)
	for file := range strings.FieldsSeq(expand.Replace(string(u))) {
		name, content, _ := strings.Cut(file, "=")
		data := []byte(strings.Trim(content, "'"))
		switch {
		case strings.HasPrefix(content, "'"):
		case strings.Contains(content, ":"):
			listed := map[string]string{}
			for pair := range strings.SplitSeq(content, ",") {
				listed[pair[:1]] = pair[2:]
			}
			data, _ = json.Marshal(map[string]map[string]string{"weight_map": listed})
		default:
			data = encode(t, lettered(content))
		}
		files[name] = &fstest.MapFile{Data: data}
	}
	return files
}

// inEachSource gives the files on a disk and in memory, with the name of their folder.
func inEachSource(t *testing.T, files fstest.MapFS, test func(fsys fs.FS, dir string)) {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, files))
	test(nil, dir)
	test(files, ".")
}

func TestUntidyFolders(t *testing.T) {
	const (
		sharded  = "$I=a:$1,b:$2 $1=a $2=b "
		bf16     = "$D.bf16-1-of-2$S=a $D.bf16-2-of-2$S=b $D$S.index.bf16.json=a:$D.bf16-1-of-2$S,b:$D.bf16-2-of-2$S "
		pipeline = `model_index.json='{"_class_name":"P","vae":["d","V"],"unet":["d","U"],"gone":[null,null]}' `
	)
	notC := func(x Info) bool { return x.Name != "c" }
	h := hostHandle(t)
	for name, c := range map[string]struct {
		folder untidy
		opts   LoadOptions
		is     error // or else it loads a and b
		cause  string
	}{
		"unlisted tensor":        {folder: "$I=a:$1,b:$2 $1=Xa $2=b"},
		"tensor in two shards":   {folder: "$I=a:$1,b:$2 $1=aB $2=Ab"},
		"absent tensor":          {folder: "$I=a:$1,b:$2,c:$2 $1=ac $2=b", is: ErrFormat, cause: `tensor "c"`},
		"absent, left out":       {folder: "$I=a:$1,b:$2,c:$2 $1=a $2=b", opts: LoadOptions{Filter: notC}},
		"missing, left out":      {folder: "$I=a:$1,b:$1,c:$2 $1=ab", opts: LoadOptions{Filter: notC}},
		"missing, wanted":        {folder: "$I=a:$1,b:$2,c:$2 $1=a", opts: LoadOptions{Filter: notC}, is: fs.ErrNotExist, cause: `tensor "b": shard`},
		"missing, of some shape": {folder: "$I=a:$1,b:$2 $1=a", opts: LoadOptions{Filter: func(x Info) bool { return x.Shape[0] > 1 }}, is: fs.ErrNotExist},
		"damaged, left out":      {folder: "$I=a:$1,b:$1,c:$2 $1=ab $2='x'", opts: LoadOptions{Filter: notC}, is: ErrFormat},
		"stale index":            {folder: "$I=a:model-1-of-3$S,b:model-3-of-3$S $1=a $2=b", is: fs.ErrNotExist, cause: "another whole set"},
		"stale, with a filter":   {folder: "$I=a:x$S,b:y$S $1=a $2=b", opts: LoadOptions{Filter: notC}, is: fs.ErrNotExist, cause: "another whole set"},
		"shards without index":   {folder: "$1=a $2=b lora$S=X", is: fs.ErrNotExist, cause: "has shards"},
		"shards and a variant":   {folder: "$1=a model.fp16$S=AB", is: fs.ErrNotExist, cause: "has shards"},
		"shards and an adapter":  {folder: "$1=a adapter_model$S=X", is: fs.ErrInvalid, cause: "several"},
		"one shard of one":       {folder: "model-00001-of-00001$S=ab"},

		"of in the name":     {folder: "portrait-of-a-cat$S=ab"},
		"numbers in name":    {folder: "top-1-of-10-lora$S=ab"},
		"sft":                {folder: "ae.sft=ab ._ae.sft='x'"},
		"capitals":           {folder: "AE.SafeTensors=ab"},
		"sft beside":         {folder: "x$S=ab ae.sft=X"},
		"folder named so":    {folder: "x$S=ab old$S/y$S=X"},
		"index before files": {folder: "x$S.index.json=a:p,b:q p=a q=b $D$S=X"},
		"library's name":     {folder: "$D$S=ab sdxl_vae$S=X"},
		"versions":           {folder: "sd-v1$S=ab sd-v1.5$S=AB", is: fs.ErrInvalid, cause: "several"},

		"default":              {folder: "$D$S=ab $D.fp16$S=AB $D.8bit$S=AB"},
		"default of any name":  {folder: "vae$S=ab vae.fp16$S=AB"},
		"default beside index": {folder: "$D$S=ab $D.fp16$S.index.json=a:x,b:x x=AB"},
		"sharded default":      {folder: sharded + "model.fp16$S=AB"},
		"variant":              {folder: "$D$S=AB $D.fp16$S=ab", opts: LoadOptions{Variant: "fp16"}},
		"variant of model":     {folder: "model$S=AB model.fp16$S=ab", opts: LoadOptions{Variant: "fp16"}},
		"only variant":         {folder: "$D.fp16$S=ab"},
		"only variants":        {folder: bf16 + "$D.fp16$S=AB", is: fs.ErrInvalid, cause: "ask for a variant"},
		"no such variant":      {folder: sharded, opts: LoadOptions{Variant: "fp16"}, is: fs.ErrNotExist, cause: `no variant "fp16"`},
		"variant index":        {folder: bf16},
		"chosen variant index": {folder: bf16 + "$D$S=AB", opts: LoadOptions{Variant: "bf16"}},
		"older variant index":  {folder: "model$S.fp16.index.json=a:model-1-of-2.fp16$S,b:model-2-of-2.fp16$S model-1-of-2.fp16$S=a model-2-of-2.fp16$S=b"},
		"variant, cut short":   {folder: untidy(strings.SplitN(bf16, " ", 2)[1]), is: fs.ErrNotExist, cause: "1 of 2, is missing"},

		"one snapshot":      {folder: "snapshots/abc/$D$S=ab snapshots/.DS_Store='x' refs/v1='abc' blobs/0='x'"},
		"snapshots and ref": {folder: "snapshots/abc/model$S=AB snapshots/def/model$S=ab refs/main='def'"},
		"snapshots":         {folder: "snapshots/abc/model$S=ab snapshots/def/model$S=AB", is: fs.ErrInvalid, cause: `"snapshots/abc", "snapshots/def"`},
		"ref to nothing":    {folder: "snapshots/abc/model$S=ab refs/main='def'", is: fs.ErrNotExist, cause: "snapshots/def"},
		"file and snapshot": {folder: "x$S=ab snapshots/abc/model$S=AB"},

		"pipeline":          {folder: pipeline + "unet/$D$S=ab vae/$D$S=X images/a='x' lora$S=X", is: fs.ErrInvalid, cause: `pipeline, which is several models. Name one of its parts: "unet", "vae":`},
		"cached pipeline":   {folder: "snapshots/a/model_index.json='{' snapshots/a/unet/$D$S=ab snapshots/a/lora$S=X", is: fs.ErrInvalid, cause: `"unet"`},
		"no part is there":  {folder: pipeline + "images/a='x' whole$S=ab"},
		"saved in pipeline": {folder: pipeline + "unet/$D$S=X model$S=ab"},
	} {
		t.Run(name, func(t *testing.T) {
			inEachSource(t, c.folder.files(t), func(fsys fs.FS, dir string) {
				m, err := Load(t.Context(), h, dir, inFormat(&c.opts, fsys))
				if c.is != nil {
					testkit.Fails(t, err, c.is, c.cause)
					return
				}
				check(t, err)
				holds(t, m, lettered("ab"))
			})
		})
	}
}

func TestAnotherVariantIsNoSignOfAStaleIndex(t *testing.T) {
	files := untidy("$I=a:$1,b:$2 $1=a model.fp16-1-of-1$S=AB model$S.index.fp16.json=a:x other-1-of-2$S=a").files(t)
	if _, err := InspectFS(t.Context(), files, "."); !errors.Is(err, fs.ErrNotExist) || strings.Contains(err.Error(), "stale") {
		t.Error(err)
	}
}

// unlisted is a file system such as a web server's.
type unlisted struct{ fstest.MapFS }

func (unlisted) ReadDir(string) ([]fs.DirEntry, error) { return nil, errors.ErrUnsupported }

func TestFoldersThatCannotBeListed(t *testing.T) {
	for folder, cause := range map[untidy]string{
		"$D$S=ab $D.fp16$S=AB": "<nil>", "adapter_model$S=ab": "<nil>", "x$S=ab": "Name the file",
		`model_index.json='{"unet":["d","U"]}'`: `parts: "unet"`,
	} {
		if _, err := InspectFS(t.Context(), unlisted{folder.files(t)}, "."); !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("%s: %v", folder, err)
		}
	}
}

func TestWhatIsOddAboutShardsIsReported(t *testing.T) {
	files := untidy("$I=a:x,b:y").files(t)
	files["x"] = &fstest.MapFile{Data: raw(`{"__metadata__":{"step":"1","format":"pt","penstock.x":"1"},"a":`+oneByte+`}`, 1)}
	files["y"] = &fstest.MapFile{Data: raw(`{"__metadata__":{"step":"2","format":"pt","penstock.x":"2","only":""},"b":`+oneByte+
		`,"c":{"dtype":"U8","shape":[0],"data_offsets":[0,0]}}`, 1)}
	inEachSource(t, files, func(fsys fs.FS, dir string) {
		want := []Conflict{{Key: "step", Files: [2]string{filepath.Join(dir, "x"), filepath.Join(dir, "y")}}}
		c, err := weights.Inspect(t.Context(), dir, inFormat(nil, fsys))
		check(t, err)
		if _, merged := c.Metadata["only"]; !merged || c.Metadata["step"] != "1" || !slices.Equal(c.Conflicts, want) ||
			len(c.Tensors) != 2 || len(c.PassedOver) != 1 || c.PassedOver[0].Name != "c" {
			t.Errorf("got %+v", c)
		}
		m, err := Load(t.Context(), hostHandle(t), dir, inFormat(nil, fsys))
		if err != nil || !slices.Equal(m.Conflicts, want) {
			t.Errorf("got %+v, %v", m, err)
		}
	})
}

func manyKeys(n int) []byte {
	text := []byte(`{"__metadata__":{"":""`)
	for i := range n {
		text = fmt.Appendf(text, `,"%x":""`, i)
	}
	return raw(string(text)+"}}", 0)
}

func TestMetadataTakesMemoryInProportion(t *testing.T) {
	content := manyKeys(50_000)
	name := testkit.File(t, content)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	c, err := Inspect(name)
	runtime.ReadMemStats(&after)
	check(t, err)
	// One map, with the tables that it outgrew, is about 11 times. A copy of it would be as much again.
	if used := int(after.TotalAlloc - before.TotalAlloc); used > 16*len(content) || len(c.Metadata) != 50_001 {
		t.Errorf("%d keys took %d times the header", len(c.Metadata), used/len(content))
	}
}

func TestParsingIsCancelled(t *testing.T) {
	index := `{"weight_map":{}` + strings.Repeat(" ", mib) + "}"
	inEachSource(t, fstest.MapFS{"x": {Data: manyKeys(100_000)}, "x.json": {Data: []byte(index)}}, func(fsys fs.FS, dir string) {
		for _, name := range []string{"x", "x.json"} {
			_, err := weights.Inspect(testkit.EndingContext(t, 8), filepath.Join(dir, name), inFormat(nil, fsys))
			testkit.Fails(t, err, context.Canceled)
		}
	})
}
