// Package s3 gives a bucket of AWS S3, or of a compatible store, as an [fs.FS], for the LoadFS and InspectFS of
// packages safetensors and gguf. A prefix is a folder.
//
//	fsys, name, err := s3.Open(ctx, "s3://bucket/models/llama", nil)
//	defer fsys.Close()
//	model, err := safetensors.LoadFS(ctx, h, fsys, name, nil)
//
// Credentials, the region and the endpoint come from where the AWS SDK looks for them. The contract is that of package
// [remote], and an object that has been replaced matches [remote.ErrChanged]. Only a program that imports this package
// links the SDK.
package s3
