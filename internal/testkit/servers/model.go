package servers

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/penstock-go/penstock/internal/testkit"
)

// Index is the name of a Model's index.
const Index = "model.safetensors.index.json"

// A Model is safetensors shards and their index, written without the product's help. Its tensors are U8.
type Model struct {
	Files   map[string][]byte
	Tensors map[string][]byte
}

// Shard returns the name of a Model's shard, counted from 1.
func Shard(i, of int) string { return fmt.Sprintf("model-%05d-of-%05d.safetensors", i, of) }

// NewModel returns so many shards of so many matrices, whose names begin with "s1.", "s2." and so on.
func NewModel(seed uint64, shards, tensors, rows, columns int) Model {
	m := Model{map[string][]byte{}, map[string][]byte{}}
	listed := map[string]string{}
	for shard := 1; shard <= shards; shard++ {
		size := rows * columns
		data, header := testkit.Random(seed<<16+uint64(shard), tensors*size), map[string]any{}
		for i := range tensors {
			name := fmt.Sprintf("s%d.t%d", shard, i)
			header[name] = map[string]any{"dtype": "U8", "shape": []int{rows, columns}, "data_offsets": []int{i * size, (i + 1) * size}}
			m.Tensors[name], listed[name] = data[i*size:][:size], Shard(shard, shards)
		}
		text, _ := json.Marshal(header)
		m.Files[Shard(shard, shards)] = append(append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...), data...)
	}
	m.Files[Index], _ = json.Marshal(map[string]any{"weight_map": listed})
	return m
}

// Under returns the files with a prefix before their names.
func (m Model) Under(prefix string) map[string][]byte {
	files := map[string][]byte{}
	for name, content := range m.Files {
		files[prefix+name] = content
	}
	return files
}

// Holds fails the test unless got is exactly the model's tensors.
func (m Model) Holds(tb testing.TB, got map[string][]byte) {
	tb.Helper()
	if len(got) != len(m.Tensors) {
		tb.Fatalf("got %d tensors, want %d", len(got), len(m.Tensors))
	}
	for name, want := range m.Tensors {
		testkit.SameBytes(tb, name, got[name], want)
	}
}
