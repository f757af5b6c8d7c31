package gguf

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/tensor"
)

// Real headers have up to about 15 MB, a hundred keys and a few thousand tensors.
const (
	maxHeaderBytes = 256 << 20
	maxKeys        = 100_000
	maxTensors     = 500_000
	maxNameBytes   = 1<<16 - 1
	maxDimensions  = 8
)

const (
	magic            = "GGUF"
	minKeyBytes      = lengthBytes + 4 + 1
	minTensorBytes   = lengthBytes + 4 + 4 + 8
	alignmentKey     = "general.alignment"
	defaultAlignment = 32
)

// A storedTensor is a tensor as one file's header describes it.
type storedTensor struct {
	tensor.Info
	offset, size int64 // from the start of the file
}

type header struct {
	entries  []storedTensor // in the order of their bytes
	metadata metadata
}

// readHeader checks all that can be checked without reading the data of a file of size bytes.
func readHeader(file io.ReaderAt, size int64) (header, error) {
	return (&scanner{file: file, size: size, minBlockBytes: 64 << 10}).header()
}

func (s *scanner) header() (h header, err error) {
	s.preamble()
	tensors, keys := s.uint64(), s.uint64()
	s.checkCount(keys, minKeyBytes, maxKeys, "keys")
	s.checkCount(tensors, minTensorBytes, maxTensors, "tensors")
	h.metadata = s.metadata(keys)
	h.entries = s.entries(tensors)
	if s.err != nil {
		return header{}, s.err
	}
	alignment, err := alignmentOf(h.metadata)
	if err != nil {
		return header{}, err
	}
	dataStart := (s.offset() + alignment - 1) / alignment * alignment
	return h, place(h.entries, dataStart, alignment, s.size)
}

// preamble checks the magic and the version.
func (s *scanner) preamble() {
	start := s.field(func() { s.skip(uint64(min(s.size, int64(len(magic)))), 0) })
	if !strings.HasPrefix(magic, start) {
		s.err = cmp.Or(format.Diagnose(s.block, Format), format.Malformed("this is not a GGUF file: it starts with %q", start))
	}
	switch version := s.uint32(); {
	case version == 2 || version == 3:
	case version == 1:
		s.fail("this is GGUF version 1, which llama.cpp no longer reads either. Fetch a newer file, or convert the model again")
	case version != 0 && version&0xffff == 0:
		s.fail("this GGUF file is big-endian. Fetch the little-endian one, or convert it with gguf-convert-endian")
	default:
		s.fail("this is GGUF version %d, and only versions 2 and 3 are known", version)
	}
}

func (s *scanner) checkCount(count uint64, minBytes int, limit uint64, things string) {
	if s.fits(count, minBytes, things) && count > limit {
		s.fail("the header has %d %s, and the limit is %d", count, things, limit)
	}
}

func (s *scanner) metadata(keys uint64) metadata {
	m := metadata{}
	for ; keys > 0 && s.err == nil; keys-- {
		key := s.name()
		if _, twice := m[key]; twice {
			s.fail("the header has key %q twice", tensor.Clip(key))
		} else if key == "" {
			s.fail("the header has an empty key")
		}
		s.within("key", key, func() { m[key] = s.value() })
	}
	return m
}

func (s *scanner) entries(tensors uint64) (all []storedTensor) {
	seen := map[string]bool{}
	for ; tensors > 0 && s.err == nil; tensors-- {
		name := s.name()
		if seen[name] {
			s.fail("the header has tensor %q twice", tensor.Clip(name))
		}
		seen[name] = true
		s.within("tensor", name, func() { all = append(all, s.entry(name)) })
	}
	return all
}

// within names the part of the file in which parse fails.
func (s *scanner) within(part, name string, parse func()) {
	if s.err != nil {
		return
	}
	parse()
	if s.err != nil {
		s.err = fmt.Errorf("%s %q: %w", part, tensor.Clip(name), s.err)
	}
}

// entry leaves offset counted from the start of the data.
func (s *scanner) entry(name string) storedTensor {
	dimensions := s.uint32()
	if dimensions > maxDimensions {
		s.fail("it has %d dimensions, and the limit is %d", dimensions, maxDimensions)
		return storedTensor{}
	}
	e := storedTensor{Info: tensor.Info{Name: name, Shape: make([]int64, dimensions)}}
	for i := range slices.Backward(e.Shape) {
		e.Shape[i] = int64(s.uint64())
	}
	number := s.uint32()
	e.DType = DTypeOf(number)
	e.offset = int64(s.uint64())
	var err error
	if e.size, err = byteSize(number, e.Shape); err != nil {
		s.fail("%w", err)
	}
	return e
}

func alignmentOf(m metadata) (int64, error) {
	v, given := m[alignmentKey]
	if !given {
		return defaultAlignment, nil
	}
	if v.Type() != "uint32" {
		return 0, format.Malformed("%s is a %s, and must be a uint32", alignmentKey, v.Type())
	}
	alignment, _ := v.Any().(uint32)
	if bits.OnesCount32(alignment) != 1 {
		return 0, format.Malformed("%s is %d, and must be a power of two", alignmentKey, alignment)
	}
	return int64(alignment), nil
}

// place sorts and checks the entries, and counts their offsets from the file's start. The specification
// allows gaps and any order, and writers differ on padding after the last tensor.
func place(entries []storedTensor, dataStart, alignment, size int64) error {
	slices.SortStableFunc(entries, func(a, b storedTensor) int {
		return cmp.Or(cmp.Compare(a.offset, b.offset), cmp.Compare(a.size, b.size))
	})
	var end int64
	var last *storedTensor // the one that ends there
	for i := range entries {
		e := &entries[i]
		switch {
		case e.offset < 0 || e.size > math.MaxInt64-dataStart-e.offset:
			return format.Malformed("tensor %q ends beyond the largest offset", tensor.Clip(e.Name))
		case e.size > 0 && dataStart+e.offset < end:
			return format.Malformed("tensor %q overlaps tensor %q", tensor.Clip(e.Name), tensor.Clip(last.Name))
		case e.offset%alignment != 0:
			return format.Malformed("tensor %q starts at %d, which is no multiple of the alignment, %d", tensor.Clip(e.Name), e.offset, alignment)
		}
		e.offset += dataStart
		if e.size > 0 {
			end, last = e.offset+e.size, e
		}
	}
	if end > size {
		return format.Truncated(size, end)
	}
	return nil
}
