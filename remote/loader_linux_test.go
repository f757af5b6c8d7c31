package remote_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/checkpoint"
	"github.com/penstock-go/penstock/gds/gguf"
	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
	"github.com/penstock-go/penstock/internal/testkit/gguffile"
	"github.com/penstock-go/penstock/internal/testkit/handles"
	"github.com/penstock-go/penstock/internal/testkit/servers"
)

var hostHandle = handles.Host

func gpuHandle(t *testing.T) *gds.Handle {
	if !cudadouble.RealGPU() {
		cudadouble.Need(t)
	}
	h, err := gds.New(gds.Config{StagingBytes: 2 << 20})
	check(t, err)
	t.Cleanup(func() { check(t, h.Close()) })
	return h
}

func download(t *testing.T, b *gds.Buffer) []byte {
	got := make([]byte, b.Len())
	check(t, b.CopyTo(got))
	return got
}

// filesIn returns all that is under dir.
func filesIn(t *testing.T, dir string) map[string][]byte {
	files := map[string][]byte{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name], err = os.ReadFile(filepath.Join(dir, name))
		}
		return err
	}))
	return files
}

// The staging is a twelfth of the model, so it is used again and again while the loop keeps every tensor.
func TestTensorsKeepTheirBytesAsStagingIsReused(t *testing.T) {
	h := gpuHandle(t)
	fsys, name := open(t, servers.Start(t, servers.Faulty(servers.NewFiles(model.Files), 1, 6)).URL, nil)
	var done, total int64
	opts := &safetensors.LoadOptions{ReadAheadBytes: 2 << 20, OnProgress: func(d, t int64) { done, total = d, t }}
	var kept []*safetensors.OwnedTensor
	for tensor, err := range safetensors.TensorsFS(t.Context(), h, fsys, name, opts) {
		check(t, err)
		kept = append(kept, tensor)
	}
	got := map[string][]byte{}
	for _, tensor := range kept {
		got[tensor.Name] = download(t, tensor.GPU)
		check(t, tensor.Free())
	}
	model.Holds(t, got)
	if pinned := h.Stats().PinnedBytes; done != 6<<20 || total != done || pinned != 512<<10 {
		t.Errorf("%d bytes of %d came through %d", done, total, pinned)
	}
}

func TestACheckpointOfManyRanksWithChecksums(t *testing.T) {
	dir, host, gpu := t.TempDir(), hostHandle(t), gpuHandle(t)
	const rows, columns, world = 300, 1200, 3
	whole, data := safetensors.Info{Name: "w", DType: safetensors.U8, Shape: []int64{rows, columns}}, testkit.Random(7, rows*columns)
	var ranks errgroup.Group
	for rank := range world {
		ranks.Go(func() error {
			piece, cutErr := checkpoint.Cut(whole, 1, rank, world)
			for row := range rows {
				piece.Host = append(piece.Host, data[row*columns+rank*columns/world:][:columns/world]...)
			}
			run, err := checkpoint.Open(t.Context(), dir, checkpoint.Config{Rank: rank, World: world})
			if err := errors.Join(cutErr, err); err != nil {
				return err
			}
			return errors.Join(checkpoint.Save(t.Context(), host, run, 1, []checkpoint.Piece{piece}, nil), run.Close())
		})
	}
	check(t, ranks.Wait())
	steps, err := filepath.Glob(filepath.Join(dir, "[^.]*1"))
	check(t, err)
	files, hub := filesIn(t, steps[0]), servers.StartHub(t)
	hub.Commit("main", files)
	for name, content := range files {
		if at := bytes.Index(content, data[:columns/world]); at >= 0 {
			files[name] = bytes.Clone(content)
			files[name][at]++
		}
	}
	hub.Commit("damaged", files)

	fsys, name := open(t, repo, nil)
	saved, err := checkpoint.ReadFS(t.Context(), fsys, name)
	check(t, err)
	half, err := checkpoint.Cut(whole, 0, 1, 2)
	check(t, err)
	m, err := checkpoint.Load(t.Context(), gpu, saved, []checkpoint.Piece{half}, nil)
	check(t, err)
	testkit.SameBytes(t, "the lower half", download(t, m.Tensor("w").GPU), data[len(data)/2:])
	check(t, m.Free())
	loads(t, repo, nil, servers.Model{Tensors: map[string][]byte{"w": data}})

	_ = fails(t, repo+"@damaged", nil, safetensors.ErrChecksum, `"w"`)
	fsys, name = open(t, repo+"@damaged", nil)
	_, err = safetensors.LoadFS(t.Context(), gpu, fsys, name, nil)
	testkit.Fails(t, err, safetensors.ErrChecksum)
}

// Its header has no stated length, and no tensor covers the padding at its end.
func TestGGUFFromTheHubIntoTheCache(t *testing.T) {
	data := testkit.Random(8, 4*100_001)
	content := gguffile.File{
		Keys:    []gguffile.Key{{Name: "tokens", Value: make([]string, 100_000)}},
		Tensors: []gguffile.Tensor{{Name: "w", Shape: []int64{100_001}, Data: data}},
	}.Bytes()
	hub := servers.StartHub(t)
	commit := hub.Commit("main", map[string][]byte{"tiny-F32.gguf": content})
	fsys, name := open(t, repo, filling)
	m, err := gguf.LoadFS(t.Context(), hostHandle(t), fsys, name, nil)
	check(t, err)
	testkit.SameBytes(t, "w", m.Tensor("w").Host, data)
	testkit.FileHolds(t, inCache("snapshots", commit, "tiny-F32.gguf"), content)
	if requests, _ := hub.CDN.Ranges(); requests > 14 {
		t.Errorf("it took %d requests", requests)
	}
}
