// Package safetensors saves model weights as safetensors, from a GPU or host memory, and loads only that format.
//
// Its types and its loading functions are those of package [weights], which takes any format and states the contract of a
// load. [Load] stands beside [weights.Load] as png.Decode does beside image.Decode.
//
//	err := safetensors.Save(ctx, h, "models/tuned", tensors, nil)
//	model, err := safetensors.Load(ctx, h, "models/tuned", nil)
//
// # The contract
//
//   - A model is a file, an index of shards, or a folder. In a folder, model.safetensors comes before
//     model.safetensors.index.json, as it does for the transformers library.
//   - An index decides which shard gives a tensor. What it does not list is passed over.
//   - A folder of PyTorch's distributed checkpoint, or of package checkpoint, loads as one model.
//   - A save is atomic and durable. After a kill, a power cut or a full disk at any point, the path holds
//     the whole previous model or the whole new one.
package safetensors
