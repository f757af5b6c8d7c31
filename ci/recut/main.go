// Recut is one rank of a job that loads a checkpoint, cut along a dimension, and saves it as step 1 of a run.
// exchange.py puts it between two uses of PyTorch.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"time"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/checkpoint"
	"github.com/penstock-go/penstock/gds/safetensors"
)

var (
	rank  = flag.Int("rank", 0, "this process's rank")
	world = flag.Int("world", 1, "the number of ranks")
	dim   = flag.Int("dim", 0, "the dimension to cut")
	onGPU = flag.Bool("gpu", false, "go through GPU 0")
)

func main() {
	if flag.Parse(); flag.NArg() != 2 {
		log.Fatal("usage: recut [-rank N -world N] [-dim N] [-gpu] CHECKPOINT RUN")
	}
	var err error
	if *onGPU {
		err = recut(gds.New(gds.Config{}))
	} else {
		err = recut(aio.New(aio.Config{}))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func recut[H safetensors.Handle](h H, err error) error {
	if err != nil {
		return err
	}
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	from, err := checkpoint.Read(ctx, flag.Arg(0))
	if err != nil {
		return err
	}
	pieces := make([]checkpoint.Piece, len(from.Tensors))
	for i, t := range from.Tensors {
		if pieces[i], err = checkpoint.Cut(t, *dim, *rank, *world); err != nil {
			return err
		}
	}
	model, err := checkpoint.Load(ctx, h, from, pieces, nil)
	if err != nil {
		return err
	}
	for i := range pieces {
		pieces[i].Data = model.Tensor(pieces[i].Name).Data
	}
	run, err := checkpoint.Open(ctx, flag.Arg(1), checkpoint.Config{Rank: *rank, World: *world})
	if err != nil {
		return err
	}
	return errors.Join(checkpoint.Save(ctx, h, run, 1, pieces, nil), run.Close(), model.Free())
}
