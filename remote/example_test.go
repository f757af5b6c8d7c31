package remote_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"testing/fstest"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/remote"
)

// This loads into host memory. With a gds.Handle, the same calls load into a GPU's.
func ExampleOpen() {
	ctx := context.Background()
	h, err := aio.New(aio.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer h.Close()

	dir, err := os.MkdirTemp("", "model")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	bias := safetensors.Tensor{
		Info: safetensors.Info{Name: "bias", DType: safetensors.U8, Shape: []int64{3}},
		Data: safetensors.Data{Host: []byte{1, 2, 3}},
	}
	if err := safetensors.Save(ctx, h, dir, []safetensors.Tensor{bias}, nil); err != nil {
		log.Fatal(err)
	}
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	defer server.Close()

	fsys, name, err := remote.Open(ctx, server.URL, nil) // or "hf://owner/model"
	if err != nil {
		log.Fatal(err)
	}
	defer fsys.Close()
	model, err := safetensors.LoadFS(ctx, h, fsys, name, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%v by %s\n", model.Tensor("bias").Host, model.Route)
	// Output: [1 2 3] by source
}

// A file that is no model is read through a handle too.
func ExampleFS_Open() {
	h, err := aio.New(aio.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer h.Close()
	server := httptest.NewServer(http.FileServerFS(fstest.MapFS{"table.bin": {Data: []byte("0123456789")}}))
	defer server.Close()

	fsys, name, err := remote.Open(context.Background(), server.URL+"/table.bin", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer fsys.Close()
	object, err := fsys.Open(name)
	if err != nil {
		log.Fatal(err)
	}
	var f *aio.File
	switch object := object.(type) {
	case *os.File: // it is in the Hugging Face cache
		defer object.Close()
		f, err = h.Adopt(object)
	case interface{ Source() aio.Source }:
		f, err = h.OpenSource(name, object.Source())
	}
	if err != nil {
		log.Fatal(err)
	}
	defer f.Close()
	buf := make([]byte, 4)
	if _, err := f.ReadAt(buf, 3); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", buf)
	// Output: 3456
}

// With an hf:// address and no folder, the model goes into the Hugging Face cache.
func ExamplePull() {
	server := httptest.NewServer(http.FileServerFS(fstest.MapFS{
		"llama/config.json":       {Data: []byte("{}")},
		"llama/model.safetensors": {Data: []byte("\x02\x00\x00\x00\x00\x00\x00\x00{}")},
		"llama/pytorch_model.bin": {Data: []byte("the same weights as a pickle")},
	}))
	defer server.Close()
	dir, err := os.MkdirTemp("", "model")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	pulled, err := remote.Pull(context.Background(), server.URL+"/llama/", dir, nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, file := range pulled.Files {
		fmt.Println(file.Name)
	}
	// Output:
	// config.json
	// model.safetensors
}
