// Package remote gives models on a web server or on the Hugging Face Hub as an [fs.FS], for the LoadFS and InspectFS of
// packages safetensors and gguf. Package remote/s3 does so for S3.
//
//	fsys, name, err := remote.Open(ctx, "hf://owner/model", nil)
//	defer fsys.Close()
//	model, err := safetensors.LoadFS(ctx, h, fsys, name, nil)
//
// # The contract
//
//   - Bytes go from the socket into the handle's staging, or the caller's memory, and never through a disk.
//   - An FS keeps to one version: the commit that the revision named at Open, and of each file the ETag, else the
//     Last-Modified, that it saw first. Every answer's status, range, length and validator are checked. An object that
//     has been replaced is an error that matches [ErrChanged]. Of a server that gives neither validator, only the
//     size can be checked.
//   - A request that fails for a passing reason is made again, and an answer that breaks off or stalls is resumed.
//     When the context ends, all of that stops at once.
//   - A token or header goes only to the scheme, host and port that it is for. No error or log record has one, nor a
//     URL's query or password.
//   - What is missing matches [fs.ErrNotExist], and what is refused [fs.ErrPermission]. A server that has no ranges,
//     or compresses, matches [errors.ErrUnsupported].
//   - A listing has at most 200,000 entries, and an answer that is no range at most 64 MiB.
package remote
