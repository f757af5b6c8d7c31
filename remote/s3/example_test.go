package s3_test

import (
	"context"
	"fmt"
	"log"

	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/remote/s3"
)

func ExampleOpen() {
	ctx := context.Background()
	fsys, name, err := s3.Open(ctx, "s3://models/llama", &s3.Options{Endpoint: "http://127.0.0.1:9000"})
	if err != nil {
		log.Fatal(err)
	}
	defer fsys.Close()
	contents, err := safetensors.InspectFS(ctx, fsys, name)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(contents.Tensors), "tensors")
}
