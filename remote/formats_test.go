package remote_test

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"testing"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds/gguf"
	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/gguffile"
	"github.com/penstock-go/penstock/internal/testkit/servers"
)

func TestSplitGGUF(t *testing.T) {
	f := gguffile.File{Keys: []gguffile.Key{{Name: "tokens", Value: slices.Repeat([]string{"token"}, 50_000)}}}
	for i := range 2 {
		f.Tensors = append(f.Tensors, gguffile.Tensor{Name: fmt.Sprint(i), Type: 8, Shape: []int64{1 << 16, 32}, Data: testkit.Random(uint64(i), 34<<16)})
	}
	files := map[string][]byte{"m-Q2_K.gguf": gguffile.File{}.Bytes()}
	for i, part := range f.Split(1, 1) {
		files[gguffile.PartName("Q8_0/m-Q8_0", i, 2)] = part.Bytes()
	}
	servers.StartHub(t).Commit("main", files)
	web := servers.Start(t, servers.NewFiles(files))
	last := web.URL + "/" + gguffile.PartName("Q8_0/m-Q8_0", 1, 2)

	fsys, name := open(t, last, nil)
	_, err := gguf.InspectFS(t.Context(), fsys, name)
	if requests, sent := len(web.Requests()), web.Sent.Load(); err != nil || requests > 8 || sent > 1500<<10 {
		t.Errorf("the headers took %d requests and %d bytes: %v", requests, sent, err)
	}

	h, err := aio.New(aio.Config{})
	check(t, err)
	defer func() { check(t, h.Close()) }()
	for _, address := range []string{last, repo} {
		fsys, name := open(t, address, nil)
		m, err := gguf.LoadFS(t.Context(), h, fsys, name, &gguf.LoadOptions{Variant: "Q8_0"})
		check(t, err)
		for _, want := range f.Tensors {
			testkit.SameBytes(t, address, m.Tensor(want.Name).Host, want.Data)
		}
	}
}

func TestUntidyFolders(t *testing.T) {
	one := servers.NewModel(3, 1, 2, 8, 8)
	weights := one.Files[servers.Shard(1, 1)]
	files := tiny.Under("partial/")
	delete(files, "partial/"+servers.Shard(2, 2))
	maps.Copy(files, map[string][]byte{
		"model_index.json":                              []byte(`{"unet":["diffusers","U"]}`),
		"lora.safetensors":                              tiny.Files[first],
		"unet/diffusion_pytorch_model.safetensors":      weights,
		"unet/diffusion_pytorch_model.fp16.safetensors": tiny.Files[first],
		"vae/diffusion_pytorch_model.safetensors":       tiny.Files[first],
		"vae/diffusion_pytorch_model.fp16.safetensors":  weights,
	})
	servers.StartHub(t).Commit("main", files)
	for _, root := range []string{repo + "/", servers.Start(t, servers.NewFiles(files)).URL + "/"} {
		_ = fails(t, root, nil, fs.ErrInvalid, "diffusers pipeline", `"unet"`)
		loads(t, root+"unet/", nil, one)
		got, err := tryLoad(t, root+"vae/", nil, &safetensors.LoadOptions{Variant: "fp16"})
		check(t, err)
		one.Holds(t, got)

		_ = fails(t, root+"partial/", nil, fs.ErrNotExist, "2 of 2, is missing")
		got, err = tryLoad(t, root+"partial/", nil, &safetensors.LoadOptions{Filter: func(x safetensors.Info) bool { return x.Name < "s2" }})
		if err != nil || len(got) != 2 {
			t.Errorf("%s: %d tensors of the first shard: %v", root, len(got), err)
		}
	}
}
