package gguf_test

import (
	"context"
	"fmt"
	"log"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/gguf"
)

func ExampleLoad() {
	h, err := gds.New(gds.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer h.Close()
	model, err := gguf.Load(context.Background(), h, "models/llama-Q4_K_M.gguf", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer model.Free()
	for _, t := range model.Tensors {
		fmt.Printf("%s %s %v at %#x\n", t.Name, t.DType, t.Shape, t.GPU.Ptr())
	}
}

func ExampleGet() {
	contents, err := gguf.Inspect("models/llama-Q4_K_M.gguf")
	if err != nil {
		log.Fatal(err)
	}
	tokens, err := gguf.Get[[]string](contents.TypedMetadata, "tokenizer.ggml.tokens")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(contents.Metadata["general.architecture"], "has", len(tokens), "tokens")
}

func ExampleDType() {
	elements, bytes := gguf.Q4_K.Block()
	row := gguf.Info{DType: gguf.Q4_K, Shape: []int64{4096}}
	fmt.Println(elements, bytes, row.Size())
	// Output: 256 144 2304
}
