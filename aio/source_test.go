//go:build linux

package aio_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"syscall"
	"testing"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/testkit"
)

// Package gds tests what the two handles share: merging, failures and cancels.
type bytesSource struct {
	content *bytes.Reader
	size    int64
	closes  int
}

func (s *bytesSource) Size() int64  { return s.size }
func (s *bytesSource) Close() error { s.closes++; return nil }

func (s *bytesSource) ReadAt(_ context.Context, p []byte, off int64) error {
	_, err := s.content.ReadAt(p, off)
	return err
}

func TestASourceIsAReadOnlyFile(t *testing.T) {
	data := testkit.Random(1, 3<<20)
	h, src := handle(t, aio.Config{}), &bytesSource{content: bytes.NewReader(data), size: int64(len(data))}
	f, err := h.OpenSource("far away", src)
	testkit.Check(t, err)
	got := filler(len(data) + 5)
	if n, err := f.ReadAt(got, 0); n != len(data) || !errors.Is(err, io.EOF) {
		t.Errorf("a read past the end gave %d, %v", n, err)
	}
	testkit.SameBytes(t, "all of it", got, append(data, filler(5)...))
	near, far := filler(10), filler(10)
	request := h.StartReadRanges(t.Context(), []aio.Range{{File: open(t, h, testkit.File(t, data)), Buf: near, Off: 1}, {File: f, Buf: far, Off: 2}})
	if n, err := request.Wait(); n != 20 || err != nil || request.Route().Source != 10 || !bytes.Equal(near, data[1:11]) || !bytes.Equal(far, data[2:12]) {
		t.Errorf("a file and a source gave %d, %v, by %s", n, err, request.Route())
	}
	testkit.Check(t, f.Sync())
	_, err = f.ReadAt(far, -1)
	testkit.Fails(t, err, fs.ErrInvalid, "far away")
	_, err = f.WriteAt(far, 0)
	testkit.Fails(t, err, syscall.EBADF, "far away")

	_, err = h.OpenSource("none", nil)
	testkit.Fails(t, err, fs.ErrInvalid, "nil")
	negative := &bytesSource{size: -1}
	_, err = h.OpenSource("negative", negative)
	testkit.Fails(t, err, fs.ErrInvalid, "-1")
	testkit.Check(t, h.Close())
	late := &bytesSource{}
	_, err = h.OpenSource("late", late)
	testkit.Fails(t, err, fs.ErrClosed)
	if src.closes != 1 || negative.closes != 1 || late.closes != 1 {
		t.Errorf("the sources were closed %d, %d and %d times", src.closes, negative.closes, late.closes)
	}
}
