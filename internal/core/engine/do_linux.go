package engine

import "golang.org/x/sys/unix"

// Do runs op as one system call on the calling goroutine.
func Do(op Op) (n int, err error) {
	if op.Write {
		n, err = unix.Pwrite(op.File.FD, op.Buf, op.Off)
	} else {
		n, err = unix.Pread(op.File.FD, op.Buf, op.Off)
	}
	return max(n, 0), err
}
