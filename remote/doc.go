// Package remote reads models from the Hugging Face Hub and from web servers. Importing it lets package gds/weights take
// hf://, http:// and https:// addresses. Package remote/s3 does so for S3.
//
//	model, err := weights.Load(ctx, h, "hf://owner/model", nil)
//
// [Open] gives an address as an [fs.FS], with options of your own. [Pull] downloads a whole model to the disk.
//
// # The contract
//
//   - Bytes go from the socket into the handle's staging, or the caller's memory, and never through a disk.
//   - An FS keeps to one version: the commit that the revision named at Open, and of each file the ETag, else the
//     Last-Modified, that it saw first. Every answer's status, range, length and validator are checked. An object that
//     has been replaced is an error that matches [ErrChanged]. A load reads the files of a server that gives neither
//     validator twice, to learn that.
//   - A file that is read whole, by a load, by Pull or by its Read method, is compared with the hash that its server states.
//   - A request that fails for a passing reason is made again, and an answer that breaks off, stalls or trickles is resumed.
//     When the context ends, all of that stops at once.
//   - A token or header goes only to the scheme, host and port that it is for. No error or log record has one, nor a
//     URL's query or password.
//   - What is missing matches [fs.ErrNotExist], and what is refused [fs.ErrPermission]. A server that has no ranges,
//     or compresses, matches [errors.ErrUnsupported].
//   - A listing has at most 200,000 entries, and an answer that is no range at most 64 MiB.
package remote
