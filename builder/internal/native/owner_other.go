//go:build !linux

package native

import "io/fs"

func flawWithin(fs.FileInfo) string { return "has an owner that can be checked only on Linux" }

func flawAbove(info fs.FileInfo) string { return flawWithin(info) }
