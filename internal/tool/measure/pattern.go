package measure

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"runtime"
)

// A Pattern is an endless stream of incompressible bytes, named by its seed. No 8-byte word occurs twice
// in a stream, so a block in the wrong place does not pass for the right one.
type Pattern uint64

const wordBytes = 8

// word is the SplitMix64 generator, which can jump to any index.
func (p Pattern) word(index int64) uint64 {
	z := uint64(p) + (uint64(index)+1)*0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// Fill sets buf to the part of the stream that starts at off.
func (p Pattern) Fill(buf []byte, off int64) {
	index := off / wordBytes
	var edge [wordBytes]byte
	if skip := off % wordBytes; skip != 0 {
		binary.LittleEndian.PutUint64(edge[:], p.word(index))
		buf = buf[copy(buf, edge[skip:]):]
		index++
	}
	for ; len(buf) >= wordBytes; index++ {
		binary.LittleEndian.PutUint64(buf, p.word(index))
		buf = buf[wordBytes:]
	}
	binary.LittleEndian.PutUint64(edge[:], p.word(index))
	copy(buf, edge[:])
}

// Verify checks, on every CPU, that buf is the part of the stream that starts at off.
// Its error gives the offset of a wrong byte.
func (p Pattern) Verify(ctx context.Context, buf []byte, off int64) error {
	shape := Shape{Threads: runtime.GOMAXPROCS(0), BlockBytes: 64 << 10}
	scratch := make([]byte, shape.bufferBytes())
	return shape.each(ctx, scratch, 0, int64(len(buf)), func(want []byte, at int64) error {
		p.Fill(want, off+at)
		got := buf[at:][:len(want)]
		if bytes.Equal(got, want) {
			return nil
		}
		i := 0
		for got[i] == want[i] {
			i++
		}
		return fmt.Errorf("wrong data: byte %d is 0x%02x and should be 0x%02x", off+at+int64(i), got[i], want[i])
	})
}
