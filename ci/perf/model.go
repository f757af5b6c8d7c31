package main

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

const (
	maxShardBytes = 5_000_000_000 // as the published Llama 3 has
	dimensionStep = 32            // gives each of eight ranks whole words of the pattern
)

// A model is a folder of shards. After its header, shard i holds Pattern(i) at the file's own offsets.
// The exported fields tell another process which model is meant.
type model struct {
	Name   string `json:"name"`
	Shrink int64  `json:"shrink"`
	Dir    string `json:"dir"`

	tensors map[string]placed
	headers [][]byte
	sizes   []int64 // of the shards
	files   []*measure.File
}

type placed struct {
	safetensors.Info
	shard  int
	off    int64
	byRows bool // even if its name is that of one which is cut by columns
}

// layOut does as transformers does: it fills shards in the order of the state dict, and sorts each by name.
func (m *model) layOut() {
	m.tensors = map[string]placed{}
	if m.Name == quantizedGGUF || m.Name == quantizedSafetensors {
		m.layOutQuantized()
		return
	}
	var shard []safetensors.Info
	var filled int64
	architectures[m.Name](func(name string, shape ...int64) {
		t := safetensors.Info{Name: name + ".weight", DType: safetensors.BF16}
		for _, n := range shape {
			t.Shape = append(t.Shape, max(1, n/m.Shrink/dimensionStep)*dimensionStep)
		}
		if filled > 0 && filled+t.Size() > maxShardBytes/m.Shrink/m.Shrink {
			m.addShard(shard)
			shard, filled = nil, 0
		}
		shard, filled = append(shard, t), filled+t.Size()
	})
	m.addShard(shard)
}

// addShard pads the header to 8 bytes only, so the data is not aligned for the disk.
func (m *model) addShard(tensors []safetensors.Info) {
	slices.SortFunc(tensors, func(a, b safetensors.Info) int { return strings.Compare(a.Name, b.Name) })
	text := []byte(`{"__metadata__":{"format":"pt"}`)
	var end int64
	for _, t := range tensors {
		shape := strings.ReplaceAll(fmt.Sprint(t.Shape), " ", ",")
		text = fmt.Appendf(text, `,%q:{"dtype":%q,"shape":%s,"data_offsets":[%d,%d]}`, t.Name, t.DType, shape, end, end+t.Size())
		end += t.Size()
	}
	text = append(text, "}"+strings.Repeat(" ", -(len(text)+1)&7)...)
	m.addFile(append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...), tensors)
}

// addFile has the tensors follow the header without gaps.
func (m *model) addFile(header []byte, tensors []safetensors.Info) {
	off := int64(len(header))
	for _, t := range tensors {
		m.tensors[t.Name] = placed{Info: t, shard: len(m.headers), off: off}
		off += t.Size()
	}
	m.headers, m.sizes = append(m.headers, header), append(m.sizes, off)
}

func (m *model) shardName(i int) string {
	if m.Name == quantizedGGUF {
		return "model.gguf"
	}
	return fmt.Sprintf("model-%05d-of-%05d.safetensors", i+1, len(m.sizes))
}

func (m *model) String() string {
	return fmt.Sprintf("%.3g GB in %d tensors", float64(m.bytes(whole))/1e9, len(m.tensors))
}

// openModel writes a model under dir. With keep, it uses the one that an earlier run left there, and leaves it.
func (r *rig) openModel(ctx context.Context, name, dir string, keep bool, cleanup *closers) (m *model, err error) {
	m = &model{Name: name, Shrink: r.shrink, Dir: filepath.Join(dir, fmt.Sprintf("penstock-%s-%d", name, r.shrink))}
	if keep {
		err = os.MkdirAll(m.Dir, 0o755)
	} else {
		m.Dir, err = os.MkdirTemp(dir, "penstock-"+name+"-")
		cleanup.add(func() error { return os.RemoveAll(m.Dir) })
	}
	if err != nil {
		return nil, err
	}
	m.layOut()
	for i, size := range m.sizes {
		file, err := measure.Open(filepath.Join(m.Dir, m.shardName(i)), size, measure.Pattern(i))
		if err != nil {
			return nil, err
		}
		cleanup.add(file.Close)
		m.files = append(m.files, file)
	}
	return m, m.write(ctx)
}

// write ends with the index, so a folder that has one is complete.
func (m *model) write(ctx context.Context) error {
	index := filepath.Join(m.Dir, "model.safetensors.index.json")
	if _, err := os.Stat(index); err == nil {
		return nil
	}
	err := m.eachShard(func(i int, file *measure.File) error {
		if err := file.Fill(ctx); err != nil {
			return err
		}
		return file.Overwrite(m.headers[i])
	})
	shards := map[string]string{}
	for name, t := range m.tensors {
		shards[name] = m.shardName(t.shard)
	}
	text, jsonErr := json.Marshal(map[string]map[string]string{"metadata": {}, "weight_map": shards})
	if err := errors.Join(err, jsonErr); err != nil {
		return err
	}
	return os.WriteFile(index, text, 0o644)
}

func (m *model) eachShard(do func(i int, file *measure.File) error) error {
	var shards errgroup.Group
	for i, file := range m.files {
		shards.Go(func() error { return do(i, file) })
	}
	return shards.Wait()
}

// warm tries again, as a virtual machine can lose a page now and then with memory to spare.
func (m *model) warm(ctx context.Context) (err error) {
	for range 3 {
		if err = m.eachShard(func(_ int, file *measure.File) error { return file.Warm(ctx) }); err == nil {
			break
		}
	}
	return err
}

// evict tries again, as the last load may have left read-ahead in flight, whose pages cannot be dropped.
func (m *model) evict(context.Context) (err error) {
	for range 10 {
		if err = m.eachShard(func(_ int, file *measure.File) error { return file.Evict() }); err == nil {
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	return err
}
