//go:build !linux

package cufile

import "errors"

func duplicate(uintptr) (int, error) { return 0, errors.ErrUnsupported }

func isDirect(int) bool { return false }

func inodeOf(int) inode { return inode{} }
