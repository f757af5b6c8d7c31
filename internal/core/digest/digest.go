// Package digest describes the hash that a server states for a whole file, and compares bytes with it.
package digest

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"

	"github.com/minio/crc64nvme"
)

// ErrMismatch matches the error of bytes that differ from their hash or checksum.
var ErrMismatch = errors.New("checksum mismatch")

// An Algorithm is a hash function. Its value is the name that messages use.
type Algorithm string

// The algorithms of the Hugging Face Hub and of S3.
const (
	SHA256    Algorithm = "SHA-256"
	GitBlob   Algorithm = "Git id"
	SHA1      Algorithm = "SHA-1"
	CRC32     Algorithm = "CRC32"
	CRC32C    Algorithm = "CRC32C"
	CRC64NVME Algorithm = "CRC64NVME"
)

// A Digest is the stated hash of a file. The zero Digest means that none is stated.
type Digest struct {
	Algorithm Algorithm
	Hex       string // in lower case
}

// Stated reports whether there is a hash.
func (d Digest) Stated() bool { return d.Algorithm != "" }

// New returns the hash function for a file of size bytes. d must be stated.
func (d Digest) New(size int64) hash.Hash {
	switch d.Algorithm {
	case SHA256:
		return sha256.New()
	case SHA1:
		return sha1.New()
	case GitBlob:
		git := sha1.New()
		fmt.Fprintf(git, "blob %d\x00", size)
		return git
	case CRC64NVME:
		return crc64nvme.New()
	case CRC32C:
		return crc32.New(crc32.MakeTable(crc32.Castagnoli))
	}
	return crc32.NewIEEE()
}

// Compare returns an error that matches [ErrMismatch] unless sum is the stated hash.
func (d Digest) Compare(sum []byte) error {
	if got := hex.EncodeToString(sum); got != d.Hex {
		return fmt.Errorf("the file's bytes have the %s %s, and its source states %s: %w", d.Algorithm, got, d.Hex, ErrMismatch)
	}
	return nil
}

// Check compares the whole content of a file with d, if d is stated.
func (d Digest) Check(content []byte) error {
	if !d.Stated() {
		return nil
	}
	h := d.New(int64(len(content)))
	h.Write(content)
	return d.Compare(h.Sum(nil))
}
