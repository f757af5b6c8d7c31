// Package safetensors loads and saves model weights, between disk and a GPU or host memory.
//
// The handle says where the tensors are: a [gds.Handle] for its GPU, an [aio.Handle] for the host.
//
//	h, err := gds.New(gds.Config{})
//	model, err := safetensors.Load(ctx, h, "models/llama", nil)
//	ptr := model.Tensor("lm_head.weight").GPU.Ptr()
//
// # The contract
//
//   - A path is a safetensors file, an index of shards, or a model folder. In a folder, model.safetensors
//     comes before model.safetensors.index.json, as it does for the transformers library.
//   - An index decides which shard gives a tensor. What it does not list is passed over.
//   - Input is not trusted. Every header is checked against the format and the file's length before
//     anything is allocated, and an index cannot name a shard outside its folder. What is wrong with a
//     file is an error that matches [ErrFormat] and names the cause. Parsing takes time and memory in
//     proportion to the headers, and ends with the context.
//   - A folder of PyTorch's distributed checkpoint, or of package checkpoint, loads as one model.
//   - A file with checksums is verified as it loads. See [Verify].
//   - A load that fails frees what it allocated, and returns only when nothing touches the buffers.
//   - The ranks of one machine that load slices share their disk reads. A whole load leaves the page cache alone.
//   - A save is atomic and durable. After a kill, a power cut or a full disk at any point, the path holds
//     the whole previous checkpoint or the whole new one.
//   - Transfers are plain requests of package gds, and so are not ordered against any stream.
package safetensors
