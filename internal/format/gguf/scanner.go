package gguf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"unsafe"

	"github.com/penstock-go/penstock/internal/format"
)

const (
	// likelyStringBytes is a little more than a token or a merge takes, with its length.
	likelyStringBytes = lengthBytes + 10
	maxArrayDepth     = 8
)

// A scanner reads a header, whose length is stored nowhere, in a few growing blocks. What it returns are
// parts of those blocks, which it never writes to again.
//
// The first error sticks, and makes every later call return zero.
type scanner struct {
	file          io.ReaderAt
	size          int64
	minBlockBytes int64

	block []byte
	base  int64 // the offset of block in the file
	start int   // of the field that is being read, which has to end up in one block
	at    int
	err   error
}

func (s *scanner) fail(message string, args ...any) {
	if s.err == nil {
		s.err = format.Malformed(message, args...)
	}
}

func (s *scanner) offset() int64 { return s.base + int64(s.at) }

// fits reports whether the file, and the limit, have room for count things of at least minBytes each.
func (s *scanner) fits(count uint64, minBytes int, things string) bool {
	switch left := s.size - s.offset(); {
	case s.err != nil:
	case count > uint64(left)/uint64(minBytes):
		s.err = format.Malformed("the file is truncated, or damaged: at offset %d its header has %d %s to come, "+
			"and only %d bytes are left. Fetch it again: %w", s.offset(), count, things, left, io.ErrUnexpectedEOF)
	case s.offset()+int64(count)*int64(minBytes) > maxHeaderBytes:
		s.fail("the header is longer than the limit of %d bytes", maxHeaderBytes)
	}
	return s.err == nil
}

// skip passes n bytes. If it has to read, it takes at least likely bytes more.
func (s *scanner) skip(n uint64, likely int64) bool {
	if n > uint64(len(s.block)-s.at) && s.fits(n, 1, "bytes") {
		s.read(int64(n) + likely)
	}
	if s.err == nil {
		s.at += int(n)
	}
	return s.err == nil
}

// read starts a new block. Blocks grow with the field and with the header, which keeps the copying in
// proportion and the requests to a server few.
func (s *scanner) read(ahead int64) {
	kept := s.block[s.start:]
	ahead = max(ahead, s.minBlockBytes, int64(len(kept))/2, s.offset()/8)
	end := min(s.offset()+ahead, s.size, maxHeaderBytes)
	s.base += int64(s.start)
	s.block = make([]byte, end-s.base)
	s.at, s.start = s.at-s.start, 0
	fresh := s.block[copy(s.block, kept):]
	switch n, err := s.file.ReadAt(fresh, s.base+int64(len(kept))); {
	case n == len(fresh):
	case errors.Is(err, io.EOF):
		s.err = fmt.Errorf("the file shrank while it was being read: %w", io.ErrUnexpectedEOF)
	default:
		s.err = err
	}
}

func (s *scanner) uint32() uint32 {
	if !s.skip(4, 0) {
		return 0
	}
	return binary.LittleEndian.Uint32(s.block[s.at-4:])
}

func (s *scanner) uint64() uint64 {
	if !s.skip(8, 0) {
		return 0
	}
	return binary.LittleEndian.Uint64(s.block[s.at-8:])
}

// field returns the bytes that pass consumes.
func (s *scanner) field(pass func()) string {
	s.start = s.at
	pass()
	if s.err != nil {
		return ""
	}
	field := s.block[s.start:s.at]
	s.start = s.at
	return unsafe.String(unsafe.SliceData(field), len(field))
}

func (s *scanner) name() string {
	n := s.uint64()
	if s.fits(n, 1, "bytes of a name") && n > maxNameBytes {
		s.fail("a name has %d bytes, and the limit is %d", n, maxNameBytes)
	}
	return s.field(func() { s.skip(n, 0) })
}

func (s *scanner) kind() kind {
	k := kind(s.uint32())
	if k >= kind(len(kinds)) {
		s.fail("its value has the unknown type %d", k)
		return 0
	}
	return k
}

func (s *scanner) value() Value {
	k := s.kind()
	return Value{k, s.field(func() { s.skipValues(k, 1, 0) })}
}

func (s *scanner) skipValues(k kind, count uint64, depth int) {
	switch {
	case !s.fits(count, kinds[k].minBytes, "values"):
	case k.fixedSize():
		s.skip(count*uint64(kinds[k].minBytes), 0)
	case k == kindString:
		s.skipStrings(int64(count))
	case depth == maxArrayDepth:
		s.fail("its arrays are nested more than %d deep", maxArrayDepth)
	default:
		for ; count > 0 && s.err == nil; count-- {
			element := s.kind()
			s.skipValues(element, s.uint64(), depth+1)
		}
	}
}

// skipStrings is where nearly all of a real header's time goes.
func (s *scanner) skipStrings(count int64) {
	for count > 0 {
		rest := s.block[s.at:]
		for ; count > 0 && len(rest) >= lengthBytes; count-- {
			n := binary.LittleEndian.Uint64(rest)
			if n > uint64(len(rest)-lengthBytes) {
				break
			}
			rest = rest[lengthBytes+n:]
		}
		s.at = len(s.block) - len(rest)
		if count == 0 {
			return
		}
		likely := count * likelyStringBytes
		if !s.skip(lengthBytes, likely) || !s.skip(binary.LittleEndian.Uint64(s.block[s.at-lengthBytes:]), likely) {
			return
		}
		count--
	}
}
