//go:build !unix

package commit

import (
	"io/fs"
	"os"
)

func keepOwner(*os.File, fs.FileInfo) {}
