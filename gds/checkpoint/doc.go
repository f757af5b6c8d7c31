// Package checkpoint saves one checkpoint from the many ranks of a job, and resumes from it on any number.
//
// The ranks are started by any launcher, and share only a folder or an S3 prefix. Each saves its [Piece]s:
//
//	run, err := checkpoint.Open(ctx, "runs/llama", checkpoint.Config{Rank: rank, World: world, Keep: 3})
//	saving := checkpoint.StartSave(ctx, h, run, step, pieces, nil)
//	<-saving.Released()       // the pieces may change again
//	err = saving.WaitAll(ctx) // nil means that the checkpoint exists, durably
//
// and a later job loads whichever pieces it wants:
//
//	latest, err := checkpoint.Latest(ctx, "runs/llama")
//	model, err := checkpoint.Load(ctx, h, latest, pieces, nil)
//
// # The contract
//
//   - A checkpoint exists only once every rank's part is durable, and the pieces cover each tensor exactly. After a
//     kill or a power cut at any point, [Latest] finds a whole one if there ever was one.
//   - A folder takes one job at a time. The parts of different jobs never mix, nor do those of two saves of one step.
//   - The data, the headers and the manifest have checksums, which every load verifies.
//   - An error matches [fs.ErrNotExist] only if there is no checkpoint.
//   - Retention deletes only files that Penstock wrote, and never the last checkpoint that would load.
//   - The files are the sharded safetensors of PyTorch's distributed checkpoint. PyTorch loads them, and
//     [weights.Load] loads them as one model. [Read] and [Load] take PyTorch's too.
package checkpoint
