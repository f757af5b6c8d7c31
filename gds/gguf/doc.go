// Package gguf loads only GGUF, the format of llama.cpp and Ollama, and has that format's quantized types and typed metadata.
//
// Its types and its loading functions are those of package [weights], which takes any format and states the contract of a
// load. [Load] stands beside [weights.Load] as png.Decode does beside image.Decode.
//
//	model, err := gguf.Load(ctx, h, "models/llama-Q4_K_M.gguf", nil)
//	ptr := model.Tensor("token_embd.weight").GPU.Ptr()
//	tokens, err := gguf.Get[[]string](model.TypedMetadata, "tokenizer.ggml.tokens")
//
// # The contract
//
//   - A model is a file of version 2 or 3 under any name, any part of a split model, or a folder with one model.
//     [LoadOptions.Variant] chooses among a folder's several.
//   - Tensors arrive as they are stored: nothing is dequantized. Shapes are outermost first, which is the
//     reverse of the file's order.
//   - The format has no checksums of its own, so a local file's bytes all count as Unverified.
package gguf
