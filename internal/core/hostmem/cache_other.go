//go:build !amd64

package hostmem

// CopyUncached is copy here.
func CopyUncached(dst, src []byte) { copy(dst, src) }

// Prefetch does nothing here.
func Prefetch([]byte) {}
