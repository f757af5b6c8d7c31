//go:build linux

package weights_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/penstock-go/penstock/gds/gguf"
	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/gguffile"
	"github.com/penstock-go/penstock/internal/testkit/handles"
)

func TestTheContentTellsTheFormat(t *testing.T) {
	x, h := random(1, "w", 8), handles.Host(t)
	asSafetensors, err := os.ReadFile(saved(t, x))
	check(t, err)
	asGGUF := gguffile.File{Tensors: []gguffile.Tensor{{Name: "w", Type: 24, Shape: x.Shape, Data: x.Host}}}.Bytes()
	files := fstest.MapFS{"a.gguf": {Data: asSafetensors}, "b/model.safetensors": {Data: asGGUF}, "c": {Data: asGGUF}}
	for name, want := range map[string]weights.Format{"a.gguf": weights.Safetensors, "b": weights.GGUF, "c": weights.GGUF} {
		src, err := weights.Open(t.Context(), name, &weights.LoadOptions{FS: files})
		check(t, err)
		m, err := src.Load(t.Context(), h, nil)
		check(t, errors.Join(err, src.Close()))
		if got := src.Contents().Format; got != want || !bytes.Equal(m.Tensor("w").Host, x.Host) {
			t.Errorf("%s is %s, with %v", name, got, m.Tensors)
		}
	}
	_, err = gguf.LoadFS(t.Context(), h, files, "a.gguf", nil)
	testkit.Fails(t, err, weights.ErrFormat, "a safetensors file, not GGUF")
	_, err = weights.Open(t.Context(), "c", &weights.LoadOptions{FS: files, Format: "onnx"})
	testkit.Fails(t, err, fs.ErrInvalid, "onnx")
}

// This test binary imports neither remote nor remote/s3.
func TestASchemeNeedsItsImport(t *testing.T) {
	for address, words := range map[string]string{
		"s3://bucket/model":                      `_ "github.com/penstock-go/penstock/remote/s3"`,
		"HF://owner/name":                        `_ "github.com/penstock-go/penstock/remote"`,
		"https://me:secret@127.0.0.1:1/m?secret": "https://127.0.0.1:1/m:",
		"gs://bucket/model":                      "not gs://",
	} {
		_, err := weights.Load(t.Context(), handles.Host(t), address, nil)
		testkit.Fails(t, err, errors.ErrUnsupported, words)
		if errors.Is(err, fs.ErrNotExist) || strings.Contains(err.Error(), "secret") {
			t.Error(err)
		}
	}
}

func TestASourceKeepsItsVersionForManyLoads(t *testing.T) {
	x := random(1, "w", 300, 1000)
	name := saved(t, x)
	ctx, cancel := context.WithCancel(t.Context())
	src, err := weights.Open(ctx, name, nil)
	check(t, err)
	cancel()
	check(t, os.Rename(saved(t, random(2, "w", 300, 1000)), name))
	eachHandle(t, func(t *testing.T, h weights.Handle) {
		var ranks sync.WaitGroup
		for rank := range 3 {
			ranks.Go(func() {
				var got []byte
				for part, err := range src.Tensors(t.Context(), h, &weights.LoadOptions{Slice: weights.Shard(0, rank, 3)}) {
					check(t, err)
					got = bytes.Clone(bytesOf(t, part.Data))
					check(t, part.Free())
				}
				testkit.SameBytes(t, "w", got, x.Host[rank*100_000:][:100_000])
			})
		}
		ranks.Wait()
	})
	check(t, src.Close())
	_, err = src.Load(t.Context(), handles.Host(t), nil)
	testkit.Fails(t, err, fs.ErrClosed)
	testkit.Fails(t, src.Close(), fs.ErrClosed)
}

func TestAFileThatIsRewrittenInPlaceFailsTheLoad(t *testing.T) {
	h, name := handles.Host(t), saved(t, random(1, "w", 9))
	other, err := os.ReadFile(saved(t, random(2, "w", 9)))
	check(t, err)
	rewrite := func(age time.Duration) {
		f, err := os.OpenFile(name, os.O_WRONLY, 0)
		check(t, err)
		_, err = f.Write(other)
		check(t, errors.Join(err, f.Close(), os.Chtimes(name, time.Time{}, time.Now().Add(-age))))
	}
	src, err := weights.Open(t.Context(), name, nil)
	check(t, err)
	rewrite(time.Hour)
	own := make([]byte, 9)
	_, err = src.Load(t.Context(), h, only(weights.Part{Into: weights.Data{Host: own}}))
	if check(t, src.Close()); !strings.Contains(fmt.Sprint(err), "changed after its header was read") || !bytes.Equal(own, make([]byte, 9)) {
		t.Errorf("before the load: %v, and the memory has %v", err, own)
	}
	_, err = weights.Load(t.Context(), h, name, &weights.LoadOptions{Verify: weights.VerifyNone, OnProgress: func(int64, int64) { rewrite(time.Minute) }})
	if !strings.Contains(fmt.Sprint(err), "changed after its header was read") {
		t.Errorf("during the load: %v", err)
	}
}

// countingFS counts the opens of each file.
type countingFS struct {
	fstest.MapFS
	opens sync.Map
}

func (c *countingFS) Open(name string) (fs.File, error) {
	count, _ := c.opens.LoadOrStore(name, new(atomic.Int32))
	count.(*atomic.Int32).Add(1)
	return c.MapFS.Open(name)
}

func TestShardsAreOpenedOnceBesideAMissingOne(t *testing.T) {
	shard, err := os.ReadFile(saved(t, random(1, "a", 9)))
	check(t, err)
	files := &countingFS{MapFS: fstest.MapFS{"x": {Data: shard}, "model.safetensors.index.json": {Data: []byte(`{"weight_map":{"a":"x","b":"y"}}`)}}}
	opts := &weights.LoadOptions{FS: files, Filter: func(x weights.Info) bool { return x.Name == "a" }}
	src, err := weights.Open(t.Context(), ".", opts)
	check(t, err)
	m, err := src.Load(t.Context(), handles.Host(t), opts)
	check(t, err)
	if count, _ := files.opens.Load("x"); len(m.Tensors) != 1 || count.(*atomic.Int32).Load() != 1 {
		t.Errorf("%d tensors, after %d opens", len(m.Tensors), count.(*atomic.Int32).Load())
	}
	_, err = src.Load(t.Context(), handles.Host(t), nil)
	testkit.Fails(t, errors.Join(err, src.Close()), fs.ErrNotExist, `tensor "b"`)
}
