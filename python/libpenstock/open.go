//go:build linux && cgo

package main

import (
	"context"

	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/storage"
)

type openRequest struct {
	Object  objectID
	Address []byte // a path need not be UTF-8, as JSON's strings are
	Variant string
}

// contents lists the tensors by column, which both sides convert several times faster than an object for each.
type contents struct {
	Names    []string                   `json:"names"`
	DTypes   []weights.DType            `json:"dtypes"`
	Shapes   [][]int64                  `json:"shapes"`
	Blocks   map[weights.DType][2]int64 `json:"blocks"` // elements and bytes
	Metadata map[string]string          `json:"metadata"`
	Warnings []string                   `json:"warnings"`
	Remote   bool                       `json:"remote"`
}

func init() { register("open", open) }

func open(ctx context.Context, _ *job, request openRequest) (*contents, error) {
	source, err := weights.Open(ctx, string(request.Address), &weights.LoadOptions{Variant: request.Variant})
	if err != nil {
		return nil, err
	}
	keepObject(request.Object, source)
	c := describe(source.Contents())
	c.Remote = storage.SchemeOf(string(request.Address)) != ""
	return c, nil
}

func describe(model *weights.Contents) *contents {
	n := len(model.Tensors)
	c := &contents{
		Names: make([]string, n), DTypes: make([]weights.DType, n), Shapes: make([][]int64, n), Blocks: map[weights.DType][2]int64{},
		Metadata: model.Metadata, Warnings: append([]string{}, model.Warnings...),
	}
	for i, t := range model.Tensors {
		c.Names[i], c.DTypes[i], c.Shapes[i] = t.Name, t.DType, append([]int64{}, t.Shape...)
		elements, bytes := t.DType.Block()
		c.Blocks[t.DType] = [2]int64{elements, bytes}
	}
	return c
}
