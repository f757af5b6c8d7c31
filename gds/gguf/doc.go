// Package gguf loads the model files of llama.cpp and Ollama into a GPU or host memory.
//
// The handle says where the tensors go: a [gds.Handle] for its GPU, an [aio.Handle] for the host. The options
// are those of package safetensors, and so is the loader behind them.
//
//	h, err := gds.New(gds.Config{})
//	model, err := gguf.Load(ctx, h, "models/llama-Q4_K_M.gguf", nil)
//	ptr := model.Tensor("output.weight").GPU.Ptr()
//	tokens, err := gguf.Get[[]string](model.Metadata, "tokenizer.ggml.tokens")
//
// # The contract
//
//   - A path is a file of version 2 or 3 under any name, any part of a split model, or a folder with one model.
//   - Tensors arrive as they are stored: nothing is dequantized. Shapes are outermost first, which is the
//     reverse of the file's order.
//   - Input is not trusted. Every count is checked against the file's length before anything is allocated, and
//     parsing takes time and memory in proportion to the header. What is wrong with a file is an error that
//     matches [ErrFormat] and names the cause.
//   - A load that fails frees what it allocated, and returns only when nothing touches the buffers.
//   - Transfers are plain requests of package gds, and so are not ordered against any stream.
package gguf
