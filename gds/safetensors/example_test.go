package safetensors_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/safetensors"
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A model goes to the GPU in three steps: a handle, the load, and a tensor's address.
func ExampleLoad() {
	h, err := gds.New(gds.Config{})
	must(err)
	model, err := safetensors.Load(context.Background(), h, "models/llama", nil)
	must(err)
	fmt.Printf("%#x\n", model.Tensor("lm_head.weight").GPU.Ptr())

	must(h.Close())
	must(model.Free())
}

// Each tensor is freed in turn, so the model may be larger than the GPU's memory.
func ExampleTensors() {
	h, err := gds.New(gds.Config{})
	must(err)
	for t, err := range safetensors.Tensors(context.Background(), h, "models/llama", nil) {
		must(err)
		fmt.Printf("%s %v at %#x\n", t.Name, t.Shape, t.GPU.Ptr())
		must(t.Free())
	}
	must(h.Close())
}

// This saves from host memory, and loads one rank's columns back. A gds.Handle does the same for a GPU.
func ExampleStartSave() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "model")
	must(err)
	defer func() { must(os.RemoveAll(dir)) }()
	h, err := aio.New(aio.Config{})
	must(err)
	defer func() { must(h.Close()) }()

	weight := []byte{1, 2, 3, 4, 5, 6}
	saving := safetensors.StartSave(ctx, h, dir, []safetensors.Tensor{{
		Info: safetensors.Info{Name: "weight", DType: safetensors.U8, Shape: []int64{2, 3}},
		Data: safetensors.Data{Host: weight},
	}}, nil)
	<-saving.Released()
	clear(weight)       // training goes on
	must(saving.Wait()) // now it is durable

	model, err := safetensors.Load(ctx, h, dir, &safetensors.LoadOptions{Slice: safetensors.Shard(1, 0, 2)})
	must(err)
	fmt.Printf("%d %d\n", model.Tensor("weight").Shape, model.Tensor("weight").Host)
	// Output: [2 2] [1 2 4 5]
}
