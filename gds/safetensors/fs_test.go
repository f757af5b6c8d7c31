//go:build linux

package safetensors

import (
	"archive/zip"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/testkit"
)

// inMemory returns a copy of dir's files in the folder "model".
func inMemory(t *testing.T, dir string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for _, name := range names(t, dir) {
		data, err := os.ReadFile(filepath.Join(dir, name))
		check(t, err)
		fsys["model/"+name] = &fstest.MapFile{Data: data}
	}
	return fsys
}

func (on side) tryLoadFS(fsys fs.FS, name string, opts *LoadOptions) (*Model, error) {
	if on.gpu != nil {
		return LoadFS(on.Context(), on.gpu, fsys, name, opts)
	}
	return LoadFS(on.Context(), on.host, fsys, name, opts)
}

func TestLoadFS(t *testing.T) {
	sizes := append(make([]int64, format.HeldFiles), 3*mib+1, 7, 0, 100)
	want := byteTensors(1, sizes...)
	dir := foreignShards(t, t.TempDir(), want)
	eachTarget(t, func(on side) {
		for name, fsys := range map[string]fs.FS{".": os.DirFS(dir), "./model/": inMemory(t, dir), "model/" + indexName: inMemory(t, dir)} {
			m, err := on.tryLoadFS(fsys, name, nil)
			check(on, err)
			holds(on, m, want)
			if fromSource := m.Route.IO.Source > 0; fromSource == (name == ".") {
				on.Errorf("%s came by %s", name, m.Route)
			}
			check(on, m.Free())
		}
	})
}

func TestTensorsFSAndInspectFS(t *testing.T) {
	whole := random(2, "w", U8, 64, 8)
	fsys := inMemory(t, foreignShards(t, t.TempDir(), []Tensor{whole}))
	contents, err := InspectFS(t.Context(), fsys, "model")
	check(t, err)
	if len(contents.Tensors) != 1 || contents.Tensors[0].File != "model/"+foreignShard(0, 1) {
		t.Errorf("got %+v", contents)
	}
	var got, want []byte
	for tensor, err := range TensorsFS(t.Context(), hostHandle(t), fsys, "model", &LoadOptions{Slice: Shard(1, 3, 8)}) {
		check(t, err)
		got = append(got, tensor.Host...)
		check(t, tensor.Free())
	}
	for row := range 64 {
		want = append(want, whole.Host[8*row+3])
	}
	testkit.SameBytes(t, "a column", got, want)
}

func TestLoadFSRefuses(t *testing.T) {
	var archive bytes.Buffer
	fsys := inMemory(t, foreignShards(t, t.TempDir(), byteTensors(3, 5, 6)))
	w := zip.NewWriter(&archive)
	check(t, errors.Join(w.AddFS(fsys), w.Close()))
	zipped, err := zip.NewReader(bytes.NewReader(archive.Bytes()), int64(archive.Len()))
	check(t, err)
	on := side{T: t, host: hostHandle(t)}
	_, err = on.tryLoadFS(zipped, "model", nil)
	testkit.Fails(t, err, errors.ErrUnsupported, "ReadAt")
	_, err = on.tryLoadFS(nil, "model", nil)
	testkit.Fails(t, err, fs.ErrInvalid, "nil")
	_, err = on.tryLoadFS(fsys, "/model", nil)
	testkit.Fails(t, err, fs.ErrInvalid, "relative")
	delete(fsys, "model/"+foreignShard(1, 2))
	_, err = on.tryLoadFS(fsys, "model", nil)
	testkit.Fails(t, err, fs.ErrNotExist, foreignShard(1, 2))
}
