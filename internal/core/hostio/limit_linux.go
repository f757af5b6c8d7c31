package hostio

import "golang.org/x/sys/unix"

// passesSizeLimit reports whether RLIMIT_FSIZE forbids a file of size bytes.
func passesSizeLimit(size int64) bool {
	var limit unix.Rlimit
	return unix.Getrlimit(unix.RLIMIT_FSIZE, &limit) == nil && uint64(size) > limit.Cur
}
