//go:build linux

package safetensors

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
)

type plainEntry struct {
	DType   DType    `json:"dtype"`
	Shape   []int64  `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`
}

// encode shares no code with Save, and starts the data at an odd offset.
func encode(t testing.TB, tensors []Tensor) []byte {
	entries := map[string]plainEntry{}
	var data []byte
	for _, x := range tensors {
		entries[x.Name] = plainEntry{x.DType, append([]int64{}, x.Shape...), [2]int64{int64(len(data)), int64(len(data) + len(x.Host))}}
		data = append(data, x.Host...)
	}
	text, err := json.Marshal(entries)
	check(t, err)
	if len(text)%2 == 0 {
		text = append(text, ' ')
	}
	return append(raw(string(text), 0), data...)
}

func oneFile(t testing.TB, tensors []Tensor) string {
	return put(t, t.TempDir(), singleName, encode(t, tensors))
}

func foreignShard(i, of int) string { return fmt.Sprintf("model-%05d-of-%05d.safetensors", i+1, of) }

// foreignShards writes one shard for each tensor, named as the transformers library does.
func foreignShards(t testing.TB, dir string, tensors []Tensor) string {
	listed := map[string]string{}
	for i, x := range tensors {
		listed[x.Name] = foreignShard(i, len(tensors))
		put(t, dir, listed[x.Name], encode(t, tensors[i:i+1]))
	}
	text, err := json.Marshal(map[string]map[string]string{"metadata": {}, "weight_map": listed})
	check(t, err)
	put(t, dir, indexName, text)
	return dir
}

func (on side) tryLoad(ctx context.Context, path string, opts *LoadOptions) (*Model, error) {
	if on.gpu != nil {
		return Load(ctx, on.gpu, path, opts)
	}
	return Load(ctx, on.host, path, opts)
}

// loads checks that path gives want. The model lasts as long as the test.
func (on side) loads(path string, opts *LoadOptions, want []Tensor) *Model {
	on.Helper()
	m, err := on.tryLoad(on.Context(), path, opts)
	check(on, err)
	on.Cleanup(func() { check(on, m.Free()) })
	holds(on, m, want)
	return m
}

func (on side) startSave(ctx context.Context, path string, tensors []Tensor, opts *SaveOptions) *Saving {
	if on.gpu != nil {
		return StartSave(ctx, on.gpu, path, tensors, opts)
	}
	return StartSave(ctx, on.host, path, tensors, opts)
}

// placed copies every nth tensor to the side's kind of memory.
func (on side) placed(tensors []Tensor, nth int) (all []Tensor) {
	for i, x := range tensors {
		if i%nth == 0 {
			x.Data = on.place(x.Host)
		}
		all = append(all, x)
	}
	return all
}
