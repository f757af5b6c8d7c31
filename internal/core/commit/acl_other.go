//go:build !linux

package commit

import "os"

func keepACL(*os.File, string) {}
