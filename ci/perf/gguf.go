package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/gguf"
	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

// These two models are Llama-3-8B in Q4_K, each in one file. The safetensors one has the blocks as bytes.
const (
	quantizedGGUF        = "q4-gguf"
	quantizedSafetensors = "q4-safetensors"

	vocabularyTokens = 150_000
	ggufAlignment    = 32
)

func (m *model) layOutQuantized() {
	blockElems, blockBytes := gguf.Q4_K.Block()
	var tensors []safetensors.Info
	llama3(32)(func(name string, shape ...int64) {
		rows, columns := int64(1), shape[len(shape)-1]
		if len(shape) > 1 {
			rows = shape[0]
		}
		blocks := max(1, columns/m.Shrink/blockElems/2) * 2 // an even number needs no padding
		shape = []int64{max(1, rows/m.Shrink), blocks * blockBytes}
		tensors = append(tensors, safetensors.Info{Name: name + ".weight", DType: safetensors.U8, Shape: shape})
	})
	if m.Name == quantizedSafetensors {
		m.addShard(tensors)
		return
	}
	slices.SortFunc(tensors, func(a, b safetensors.Info) int { return strings.Compare(a.Name, b.Name) })
	m.addFile(ggufHeader(tensors), tensors)
}

type ggufEncoder []byte

func (e *ggufEncoder) uint32(n uint32) { *e = binary.LittleEndian.AppendUint32(*e, n) }
func (e *ggufEncoder) count(n int64)   { *e = binary.LittleEndian.AppendUint64(*e, uint64(n)) }

func (e *ggufEncoder) text(s string) {
	e.count(int64(len(s)))
	*e = append(*e, s...)
}

// vocabularyArray adds a key that has an element for each token.
func (e *ggufEncoder) vocabularyArray(key string, elementType uint32, element func(token int)) {
	const arrayType = 9
	e.text(key)
	e.uint32(arrayType)
	e.uint32(elementType)
	e.count(vocabularyTokens)
	for token := range vocabularyTokens {
		element(token)
	}
}

// ggufHeader has tokens, their types and merges, as that of a model with a BPE vocabulary does.
func ggufHeader(tensors []safetensors.Info) []byte {
	const version, keys, int32Type, stringType = 3, 3, 5, 8
	token := func(i int) string { return "abcdefghijklmn"[:1+i*7919%14] }
	e := ggufEncoder("GGUF")
	e.uint32(version)
	e.count(int64(len(tensors)))
	e.count(keys)
	e.vocabularyArray("tokenizer.ggml.tokens", stringType, func(i int) { e.text(token(i)) })
	e.vocabularyArray("tokenizer.ggml.token_type", int32Type, func(int) { e.uint32(1) })
	e.vocabularyArray("tokenizer.ggml.merges", stringType, func(i int) { e.text(token(i) + " t") })
	blockElems, blockBytes := gguf.Q4_K.Block()
	var off int64
	for _, t := range tensors {
		e.text(t.Name)
		e.uint32(2)
		e.count(t.Shape[1] / blockBytes * blockElems)
		e.count(t.Shape[0])
		e.uint32(q4KType)
		e.count(off)
		off += t.Size()
	}
	return append(e, make([]byte, -len(e)&(ggufAlignment-1))...)
}

// q4KType is ggml's number for Q4_K.
const q4KType = 12

func (m *model) onlyFile() string { return filepath.Join(m.Dir, m.shardName(0)) }

func (c *card) loadingGGUF(m *model) loader {
	return func(ctx context.Context) (usage, error) {
		var got *gguf.Model
		u, err := c.withNewHandle(func(h *gds.Handle) (_ string, err error) {
			if got, err = gguf.Load(ctx, h, m.onlyFile(), nil); err != nil {
				return "", err
			}
			return got.Route.String(), nil
		})
		if err != nil {
			return u, err
		}
		var asBytes []safetensors.Tensor
		for _, t := range got.Tensors {
			info := safetensors.Info{Name: t.Name, DType: safetensors.U8, Shape: []int64{t.Size()}}
			asBytes = append(asBytes, safetensors.Tensor{Info: info, Data: t.Data})
		}
		return u, errors.Join(m.checkCount(len(asBytes)), c.verifyTensors(ctx, m, whole, asBytes...), got.Free())
	}
}

func planGGUF(ctx context.Context, p *plan) error {
	_, twin, err := p.withModel(ctx, quantizedSafetensors)
	if err != nil {
		return err
	}
	c, m, err := p.withModel(ctx, quantizedGGUF)
	if err != nil {
		return err
	}
	p.title = "Cached GGUF model, " + m.String()
	p.before = func(ctx context.Context) error { return errors.Join(twin.warm(ctx), m.warm(ctx)) }
	n := m.bytes(whole)
	rate := speed(ours, "Penstock, GGUF")
	loadTime := rate.beside("time", milliseconds)
	p.addMany(func(ctx context.Context) ([]float64, error) {
		u, err := c.loadingGGUF(m)(ctx)
		rate.Note = u.Note
		return []float64{float64(n) / 1e9 / u.Seconds, u.Seconds * 1e3}, err
	}, rate, loadTime)
	base := p.addLoader(speed(ours, "Penstock, safetensors of the same sizes"), n, c.loadingShare(twin, whole))
	header := figure("Penstock, the GGUF header", milliseconds)
	header.Note = fmt.Sprintf("%d tokens and as many merges, %s", vocabularyTokens, sizeText(int64(len(m.headers[0]))))
	p.add(header, func(context.Context) (float64, error) {
		var contents *gguf.Contents
		elapsed, err := measure.Time(func() (err error) {
			contents, err = gguf.Inspect(m.onlyFile())
			return err
		})
		if err != nil {
			return 0, err
		}
		tokens, err := gguf.Get[[]string](contents.TypedMetadata, "tokenizer.ggml.tokens")
		if err == nil && len(tokens) != vocabularyTokens {
			err = fmt.Errorf("the vocabulary has %d tokens", len(tokens))
		}
		return millis(elapsed), errors.Join(err, m.checkCount(len(contents.Tensors)))
	})
	p.want(
		ratioAtLeast(p.title, rate, 0.95, "safetensors with the same tensor sizes", base),
		goal{work: p.title + ", its header", text: "under 0.1x the load's time", row: header, lowestOf: []*row{loadTime}, holds: atMost(0.1)},
	)
	return nil
}
