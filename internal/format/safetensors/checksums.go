package safetensors

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"strconv"
	"strings"

	"github.com/penstock-go/penstock/internal/core/crc"
	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/tensor"
)

// The checksums are the first two values of the metadata. docs/checkpoint-format.md has the rules.
const (
	headerSumKey = "penstock.crc32c.header"
	blockSumsKey = "penstock.crc32c.blocks"
	sumsVersion  = "1"

	// The header's sum follows this prefix, and covers all that follows it.
	sumPrefix = `{"` + metadataKey + `":{"` + headerSumKey + `":"`
	sumAt     = lengthBytes + len(sumPrefix)
	summedAt  = sumAt + 8

	// Small blocks leave little of a slice unverified. A huge file has larger ones, which bounds the table.
	minBlockBytes = 64 << 10
	maxBlocks     = 1 << 18
)

func blockBytesFor(dataBytes int64) int64 {
	n := int64(minBlockBytes)
	for dataBytes/n > maxBlocks && n < crc.MaxBlockBytes {
		n *= 2
	}
	return n
}

func blockCount(size, blockBytes int64) int64 {
	return crc.Grid{Size: size, BlockBytes: blockBytes}.Count()
}

// appendBlankSums opens the metadata, with room for what Seal fills in.
func (f *File) appendBlankSums(b []byte) []byte {
	var count int64
	for _, s := range f.Slots {
		count += blockCount(s.Bytes, f.blockBytes)
	}
	b = fmt.Appendf(b, `%s00000000","%s":"%s:%d:`, sumPrefix[1:], blockSumsKey, sumsVersion, f.blockBytes)
	f.sumsAt = len(b)
	return append(base64.StdEncoding.AppendEncode(b, make([]byte, 4*count)), '"')
}

// Seal puts the checksums into the header, once all the data has been written. A file that is only summed has none.
func (f *File) Seal() error {
	if f.Header == nil {
		return nil
	}
	var table []byte
	for _, s := range f.inFile {
		for i := range s.Sums.Count() {
			sum, whole := s.Sums.Sum(i)
			if !whole {
				return fmt.Errorf("block %d of tensor %q was written without being summed", i, tensor.Clip(s.Name))
			}
			table = binary.LittleEndian.AppendUint32(table, sum)
		}
	}
	base64.StdEncoding.Encode(f.Header[f.sumsAt:], table)
	f.sumHeader()
	return nil
}

func (f *File) sumHeader() {
	copy(f.Header[sumAt:], fmt.Sprintf("%08x", crc.Of(f.Header[summedAt:])))
}

// A headerSum sums a header as the scanner reads it.
type headerSum struct {
	io.Reader
	skip int
	sum  uint32
}

// newHeaderSum returns nil for a file that does not start with a checksum.
func newHeaderSum(start []byte, header io.Reader) *headerSum {
	if !bytes.HasPrefix(start[lengthBytes:], []byte(sumPrefix)) {
		return nil
	}
	return &headerSum{Reader: header, skip: summedAt - lengthBytes}
}

func (h *headerSum) Read(p []byte) (int, error) {
	n, err := h.Reader.Read(p)
	skipped := min(n, h.skip)
	h.skip -= skipped
	h.sum = crc32.Update(h.sum, crc32.MakeTable(crc32.Castagnoli), p[skipped:n])
	return n, err
}

// takeSums moves the checksums out of the metadata, where a later save would copy them, and checks the header's own.
func (h *header) takeSums(summed *headerSum, dataStart int64) error {
	stored, hasHeaderSum := h.metadata[headerSumKey]
	table, hasTable := h.metadata[blockSumsKey]
	delete(h.metadata, headerSumKey)
	delete(h.metadata, blockSumsKey)
	switch {
	case !hasHeaderSum && !hasTable:
		return nil
	case hasHeaderSum && hasTable && (summed == nil || dataStart%dataAlign != 0):
		// Another program has written the file again and kept its metadata. No flipped bit looks like that.
		return nil
	case summed == nil:
		return format.Malformed("the header is damaged: it has only a part of its checksums: %w", tensor.ErrChecksum)
	case stored != fmt.Sprintf("%08x", summed.sum):
		return format.Malformed("the header is damaged: it has the CRC32C %08x, and was saved with %q: %w", summed.sum, tensor.Clip(stored), tensor.ErrChecksum)
	}
	version, rest, _ := strings.Cut(table, ":")
	if version != sumsVersion {
		return nil // the tensors are still good, and count as unverified
	}
	return h.decodeSums(rest)
}

func (h *header) decodeSums(text string) error {
	size, encoded, _ := strings.Cut(text, ":")
	blockBytes, err := strconv.ParseInt(size, 10, 64)
	if err != nil || blockBytes <= 0 || blockBytes > crc.MaxBlockBytes {
		return format.Malformed("the checksums are of blocks of %q bytes", tensor.Clip(size))
	}
	var count int64
	for i := range h.tensors {
		h.tensors[i].firstBlock = count
		count += blockCount(h.tensors[i].size, blockBytes)
	}
	table, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(table)%4 != 0 || int64(len(table)/4) != count {
		return format.Malformed("the tensors have %d blocks, and the header does not have a checksum for each", count)
	}
	h.sums = tensor.Sums{BlockBytes: blockBytes, Blocks: make([]uint32, count)}
	for i := range h.sums.Blocks {
		h.sums.Blocks[i] = binary.LittleEndian.Uint32(table[4*i:])
	}
	return nil
}

// piece returns one of the header's tensors as the loader's piece, with its checksums.
func (h *header) piece(e *storedTensor, file int, start []int64) tensor.Piece {
	p := tensor.Piece{Box: tensor.Box{Start: start, Shape: e.Shape}, File: file, Off: e.offset, Size: e.size}
	if n := h.sums.BlockBytes; n > 0 {
		p.Sums = tensor.Sums{BlockBytes: n, Blocks: h.sums.Blocks[e.firstBlock:][:blockCount(e.size, n)]}
	}
	return p
}
