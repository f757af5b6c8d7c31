package weights_test

import (
	"context"
	"fmt"
	"log"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/weights"
)

func ExampleLoad() {
	h, err := gds.New(gds.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer h.Close()
	model, err := weights.Load(context.Background(), h, "models/llama", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer model.Free()
	for _, t := range model.Tensors {
		fmt.Printf("%s %s %v at %#x\n", t.Name, t.DType, t.Shape, t.GPU.Ptr())
	}
}

// Open lets a program decide from the headers how to load.
func ExampleOpen() {
	ctx := context.Background()
	src, err := weights.Open(ctx, "models/llama", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer src.Close()
	contents := src.Contents()
	fmt.Println(contents.Format, "with", len(contents.Tensors), "tensors")

	h, err := aio.New(aio.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer h.Close()
	model, err := src.Load(ctx, h, &weights.LoadOptions{Filter: func(t weights.Info) bool { return len(t.Shape) == 1 }})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(model.Tensors), "of them are vectors")
}

func ExampleShard() {
	slice, _ := weights.Shard(0, 1, 3)(weights.Info{Shape: []int64{7, 4096}})
	fmt.Printf("%+v\n", *slice)
	// Output: {Dim:0 Start:3 End:5}
}
