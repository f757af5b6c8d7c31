// Resave loads a model to GPU 0 and saves it from there, for the GPU suite to read back with other libraries.
package main

import (
	"context"
	"errors"
	"flag"
	"log"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/safetensors"
)

func main() {
	shardBytes := flag.Int64("shard-bytes", 0, "the most tensor data in one file")
	snapshot := flag.Bool("snapshot", false, "save through a snapshot")
	if flag.Parse(); flag.NArg() != 2 {
		log.Fatal("usage: resave [-shard-bytes N] [-snapshot] FROM TO")
	}
	if err := resave(context.Background(), flag.Arg(0), flag.Arg(1), *shardBytes, *snapshot); err != nil {
		log.Fatal(err)
	}
}

func resave(ctx context.Context, from, to string, shardBytes int64, snapshot bool) (err error) {
	h, err := gds.New(gds.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.Close()) }()
	model, err := safetensors.Load(ctx, h, from, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, model.Free()) }()
	var total int64
	for _, t := range model.Tensors {
		total += t.Size()
	}
	opts := &safetensors.SaveOptions{Metadata: model.Metadata, MaxShardBytes: shardBytes}
	if snapshot {
		if opts.Snapshot, err = h.AllocHost(total); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, opts.Snapshot.Free()) }()
	}
	zeros := make([]byte, total)
	saving := safetensors.StartSave(ctx, h, to, model.Tensors, opts)
	// A save that releases its sources too early ends up with zeros.
	<-saving.Released()
	for _, t := range model.Tensors {
		if t.Size() > 0 {
			err = errors.Join(err, t.GPU.CopyFrom(zeros[:t.Size()]))
		}
	}
	return errors.Join(err, saving.Wait())
}
