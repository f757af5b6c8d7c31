// Package weights loads a model's tensors into a GPU or into host memory, from any format and any address.
//
//	h, err := gds.New(gds.Config{})
//	model, err := weights.Load(ctx, h, "models/llama", nil)
//	t := model.Tensor("model.norm.weight") // t.DType, t.Shape, t.GPU.Ptr()
//
// The handle says where the tensors go: a [gds.Handle] for its GPU, an [aio.Handle] for the host. [Tensors] yields them
// one at a time, and [Open] reads the headers for a caller who looks before loading.
//
// # Addresses
//
// An address is the path of a file, an index or a folder, or a URL. A program gets a scheme by importing its package,
// and so links only what it uses:
//
//	import _ "github.com/penstock-go/penstock/remote"    // http://, https:// and hf://
//	import _ "github.com/penstock-go/penstock/remote/s3" // s3://
//
// # The contract
//
//   - A file's content tells its format. Tensors arrive as they are stored: nothing is converted or dequantized.
//   - Input is not trusted. Every header is checked against the file's length before anything is allocated for tensors,
//     and an index cannot name a shard outside its folder. What is wrong with a file is an error that matches [ErrFormat].
//   - Every byte that has a checksum is compared with it before its tensor is handed over. See [Verify]. Where
//     tensors share one checksum, as views of one PyTorch storage do, that happens before the last of them is.
//   - What can be known beforehand fails the load before any of the caller's memory is written.
//   - A load gives one version of each file. It fails if a file is written to meanwhile.
//   - A load that fails frees what it allocated, and returns only when nothing touches the buffers.
//   - Transfers are plain requests of package gds, and so are not ordered against any stream.
package weights
