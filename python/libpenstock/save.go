//go:build linux && cgo

package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tensor"
)

// A write is a packed tensor to save. In a checkpoint it may be the box at Start of a tensor with the FullShape.
type write struct {
	weights.Info
	memory
	FullShape, Start []int64
}

type saveRequest struct {
	Address    []byte
	SingleFile bool
	Metadata   map[string]string
	Tensors    []write
}

func init() { register("save", save) }

func save(ctx context.Context, _ *job, request saveRequest) (_ nothing, err error) {
	var borrowed loan
	defer func() { err = errors.Join(err, borrowed.end()) }()
	from, tensors, err := borrowed.borrowAll(request.Tensors)
	if err != nil {
		return nothing{}, err
	}
	address, opts := string(request.Address), &safetensors.SaveOptions{Metadata: request.Metadata, SingleFile: request.SingleFile}
	if from.GPU != nil {
		return nothing{}, safetensors.Save(ctx, from.GPU, address, tensors, opts)
	}
	return nothing{}, safetensors.Save(ctx, from.Host, address, tensors, opts)
}

// borrowAll also returns a handle that can save all the tensors.
func (l *loan) borrowAll(writes []write) (from target.Target, tensors []weights.Tensor, err error) {
	through := host
	tensors = make([]weights.Tensor, len(writes))
	for i, w := range writes {
		data, err := l.borrow(w.memory)
		if err != nil {
			return from, nil, fmt.Errorf("tensor %q: %w", tensor.Clip(w.Name), err)
		}
		if tensors[i] = (weights.Tensor{Info: w.Info, Data: tensor.Packed(data)}); through == host && data.GPU != nil {
			through = w.Device
		}
	}
	from, err = handleFor(through)
	return from, tensors, err
}
