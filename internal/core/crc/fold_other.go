//go:build !amd64

package crc

func fold([]byte) (sum uint32, n int) { return 0, 0 }
