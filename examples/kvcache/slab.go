package main

import (
	"context"
	"errors"
	"os"

	"github.com/penstock-go/penstock/gds"
)

// A slot is the place of one block in the slab.
type slot int64

// A slab is a file of equal slots, to which blocks of a KV cache are spilled. All its transfers are on one
// stream, so a slot can be read or reused as soon as the transfer before has been started. Use it from
// one goroutine.
type slab struct {
	file       *gds.File
	stream     *gds.Stream
	blockBytes int64
	free       []slot
}

var errFull = errors.New("the slab is full")

// newSlab makes a nameless file in dir, which so cannot outlive the process.
func newSlab(h *gds.Handle, stream *gds.Stream, dir string, slots int, blockBytes int64) (*slab, error) {
	temporary, err := os.CreateTemp(dir, "kv-slab-")
	if err != nil {
		return nil, err
	}
	defer temporary.Close()
	defer os.Remove(temporary.Name())
	file, err := h.Adopt(temporary)
	if err != nil {
		return nil, err
	}
	// With its space reserved, the file is written in parallel, and a full disk shows now.
	size := int64(slots) * blockBytes
	err = file.Preallocate(0, size)
	if errors.Is(err, errors.ErrUnsupported) {
		err = file.Truncate(size)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	s := &slab{file: file, stream: stream, blockBytes: blockBytes}
	for i := range slots {
		s.free = append(s.free, slot(i))
	}
	return s, nil
}

// spill saves blocks as the work queued so far leaves them. Work queued afterwards may overwrite them.
func (s *slab) spill(ctx context.Context, blocks []*gds.Buffer) ([]slot, *gds.Request, error) {
	if len(blocks) > len(s.free) {
		return nil, nil, errFull
	}
	slots := s.free[:len(blocks):len(blocks)]
	s.free = s.free[len(blocks):]
	return slots, s.stream.StartWriteRanges(ctx, s.ranges(slots, blocks)), nil
}

// restore fills blocks from slots, for the work queued afterwards.
func (s *slab) restore(ctx context.Context, slots []slot, blocks []*gds.Buffer) *gds.Request {
	return s.stream.StartReadRanges(ctx, s.ranges(slots, blocks))
}

// release lets later spills use slots.
func (s *slab) release(slots []slot) { s.free = append(s.free, slots...) }

// trim gives the disk back the space of the free slots. It waits for the slab's transfers.
func (s *slab) trim() error {
	for _, free := range s.free {
		if err := s.file.PunchHole(int64(free)*s.blockBytes, s.blockBytes); err != nil {
			return err
		}
	}
	return nil
}

func (s *slab) ranges(slots []slot, blocks []*gds.Buffer) []gds.Range {
	ranges := make([]gds.Range, len(slots))
	for i, at := range slots {
		ranges[i] = gds.Range{File: s.file, Buf: blocks[i], Off: int64(at) * s.blockBytes}
	}
	return ranges
}
