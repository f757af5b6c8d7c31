//go:build linux && cgo

package main

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/target"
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
	// Files are those that hold the tensors, without their folders. PassedOver counts their tensors that an index leaves out.
	Files      []string `json:"files"`
	PassedOver int      `json:"passed_over"`
}

func init() { register("open", open) }

func open(ctx context.Context, _ *job, request openRequest) (*contents, error) {
	source, err := weights.Open(ctx, string(request.Address), &weights.LoadOptions{Variant: request.Variant})
	if err != nil {
		return nil, err
	}
	keepObject(request.Object, openModel{source})
	found := source.Contents()
	tensors := make([]weights.Info, len(found.Tensors))
	for i, t := range found.Tensors {
		tensors[i] = t.Info
	}
	c := describe(string(request.Address), tensors, found.Metadata)
	c.Warnings, c.PassedOver = append(c.Warnings, found.Warnings...), len(found.PassedOver)
	for _, file := range found.Files {
		c.Files = append(c.Files, path.Base(file))
	}
	return c, nil
}

func describe(address string, tensors []weights.Info, metadata map[string]string) *contents {
	n := len(tensors)
	c := &contents{
		Names: make([]string, n), DTypes: make([]weights.DType, n), Shapes: make([][]int64, n), Blocks: map[weights.DType][2]int64{},
		Metadata: metadata, Warnings: []string{}, Remote: storage.SchemeOf(address) != "", Files: []string{},
	}
	for i, t := range tensors {
		c.Names[i], c.DTypes[i], c.Shapes[i] = t.Name, t.DType, append([]int64{}, t.Shape...)
		elements, bytes := t.DType.Block()
		c.Blocks[t.DType] = [2]int64{elements, bytes}
	}
	return c
}

type openModel struct{ *weights.Source }

func (m openModel) load(ctx context.Context, to target.Target, parts map[string][]part, onProgress func(done, total int64)) error {
	partsOf := func(t weights.Info) ([]weights.Part, error) {
		all := make([]weights.Part, len(parts[t.Name]))
		for i, p := range parts[t.Name] {
			if all[i].Into = p.into; i > 0 {
				all[i].Name = fmt.Sprintf("%s (part %d)", t.Name, i+1)
			}
			for dim := range min(len(p.start), len(p.shape)) {
				all[i].More = append(all[i].More, weights.Slice{Dim: dim, Start: p.start[dim], End: p.start[dim] + p.shape[dim]})
			}
		}
		return all, nil
	}
	_, err := m.Load(ctx, to.Handle(), &weights.LoadOptions{Names: slices.Collect(maps.Keys(parts)), Parts: partsOf, OnProgress: onProgress})
	return err
}
