package crc

import "golang.org/x/sys/cpu"

// The CRC32 instruction, which package crc32 uses, takes 8 bytes a cycle: that adds an eighth to a load from the
// page cache. Carry-less multiplication of whole vectors takes up to 32.
var hasFold = cpu.X86.HasAVX512F && cpu.X86.HasAVX512VPCLMULQDQ && cpu.X86.HasSSE42

const foldBytes = 256

// fold returns the CRC32C of the first n bytes of p.
func fold(p []byte) (sum uint32, n int) {
	if !hasFold || len(p) < 4*foldBytes {
		return 0, 0
	}
	n = len(p) &^ (foldBytes - 1)
	return foldVectors(p[:n]), n
}

// foldVectors takes two or more times foldBytes.
//
//go:noescape
func foldVectors(p []byte) uint32
