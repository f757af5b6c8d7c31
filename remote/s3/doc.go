// Package s3 reads models from AWS S3 and compatible stores. Importing it lets package gds/weights take s3:// addresses.
//
//	model, err := weights.Load(ctx, h, "s3://bucket/models/llama", nil)
//
// [Open] gives a bucket as an [fs.FS], with options of your own. A prefix is a folder.
//
// Credentials, the region and the endpoint come from where the AWS SDK looks for them. The contract is that of package
// [remote], and an object that has been replaced matches [remote.ErrChanged]. Only a program that imports this package
// links the SDK.
package s3
