package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

const worldSize = 8

// A share is what one rank has of a model that is cut as Megatron-LM cuts it.
type share struct {
	Rank  int64 `json:"rank"`
	World int64 `json:"world"`
}

var (
	whole   = share{0, 1}
	oneRank = share{3, worldSize}
)

func cutByColumns(name string) bool {
	return strings.Contains(name, "o_proj") || strings.Contains(name, "down_proj")
}

func (s share) options() *safetensors.LoadOptions {
	if s == whole {
		return nil
	}
	return &safetensors.LoadOptions{Slice: func(t safetensors.Info) (*safetensors.Slice, error) {
		switch {
		case len(t.Shape) < 2:
			return nil, nil
		case cutByColumns(t.Name):
			return safetensors.Shard(1, int(s.Rank), int(s.World))(t)
		}
		return safetensors.Shard(0, int(s.Rank), int(s.World))(t)
	}}
}

// cutByRows returns m as a rank sees it that cuts every matrix by rows, and the options that load its share.
func (s share) cutByRows(m model) (*model, *safetensors.LoadOptions) {
	m.tensors = maps.Clone(m.tensors)
	for name, t := range m.tensors {
		t.byRows = true
		m.tensors[name] = t
	}
	return &m, &safetensors.LoadOptions{Slice: func(t safetensors.Info) (*safetensors.Slice, error) {
		return safetensors.Shard(-2, int(s.Rank), int(s.World))(t) // a vector has no such dimension
	}}
}

// runs finds the share's bytes of t in its file, without the loader's help.
func (s share) runs(t placed) (off, size, stride, count int64) {
	if len(t.Shape) < 2 || s == whole {
		return t.off, t.Size(), t.Size(), 1
	}
	count = 1
	if cutByColumns(t.Name) && !t.byRows {
		count = t.Shape[0]
	}
	stride = t.Size() / count
	size = stride / s.World
	return t.off + s.Rank*size, size, stride, count
}

func (m *model) bytes(s share) (n int64) {
	for _, t := range m.tensors {
		_, size, _, count := s.runs(t)
		n += size * count
	}
	return n
}

// spannedBytes counts a tensor that is cut by columns as whole.
func (m *model) spannedBytes(s share) (n int64) {
	for _, t := range m.tensors {
		_, size, _, count := s.runs(t)
		if count > 1 {
			size = t.Size()
		}
		n += size
	}
	return n
}

// verifyTensors checks every byte, and wipes it so that it cannot pass for that of the next load.
func (c *card) verifyTensors(ctx context.Context, m *model, s share, tensors ...safetensors.Tensor) error {
	const blockBytes = 1 << 20
	windows := make(chan []byte, min(runtime.GOMAXPROCS(0), len(c.landing)/(2*blockBytes)))
	for i := range cap(windows) {
		windows <- c.landing[i*2*blockBytes:]
	}
	blocks, ctx := errgroup.WithContext(ctx)
	for _, t := range tensors {
		source := m.tensors[t.Name]
		off, size, stride, count := s.runs(source)
		if t.Size() != size*count {
			return errors.Join(fmt.Errorf("%s has %d bytes and should have %d", t.Name, t.Size(), size*count), blocks.Wait())
		}
		for start := int64(0); start < size*count && ctx.Err() == nil; start += blockBytes {
			window, n := <-windows, min(blockBytes, size*count-start)
			blocks.Go(func() error {
				defer func() { windows <- window }()
				got, want := window[:n], window[n:2*n]
				for at := start; at < start+n; at += size - at%size {
					measure.Pattern(source.shard).Fill(want[at-start:min(n, at-start+size-at%size)], off+at/size*stride+at%size)
				}
				block, err := t.GPU.Slice(start, n)
				if err != nil {
					return err
				}
				if err := block.CopyTo(got); err != nil {
					return err
				}
				if !bytes.Equal(got, want) {
					return fmt.Errorf("wrong data in %s, in the %d bytes at %d", t.Name, n, start)
				}
				return block.CopyFrom(c.zeros[:n])
			})
		}
	}
	stopped := ctx.Err()
	return cmp.Or(blocks.Wait(), stopped)
}

// verifyModel also frees got.
func (c *card) verifyModel(ctx context.Context, m *model, s share, got *safetensors.Model) error {
	return errors.Join(m.checkCount(len(got.Tensors)), c.verifyTensors(ctx, m, s, got.Tensors...), got.Free())
}

func (m *model) checkCount(arrived int) error {
	if arrived != len(m.tensors) {
		return fmt.Errorf("%d tensors arrived, of %d", arrived, len(m.tensors))
	}
	return nil
}
