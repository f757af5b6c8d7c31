package aio

import (
	"context"
	"io"

	"github.com/penstock-go/penstock/internal/core/fetch"
	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/core/track"
)

// A Source is bytes of a fixed length from anywhere, such as an object on a server. Its content must not change.
type Source interface {
	// ReadAt fills p from offset off, or fails. It is asked only for bytes within Size, and from many goroutines
	// at once. It must not keep p, and should return soon after ctx ends.
	ReadAt(ctx context.Context, p []byte, off int64) error
	Size() int64
	// Close is called once, when no read is running.
	Close() error
}

// A StreamingSource is a Source that can deliver a long range bit by bit. A handle then asks for up to 64 MiB at a time,
// and holds no memory while it waits for the answer. That is what makes a distant server fast.
type StreamingSource interface {
	Source
	// ReadRange returns a reader of the n bytes at off. The terms of ReadAt apply to it and to its reads.
	ReadRange(ctx context.Context, off, n int64) (io.ReadCloser, error)
}

// OpenSource returns a read-only File for src, whose errors give name. It takes over src, and closes it with the
// File, or at once if it fails.
//
// Sources are read beside the handle's workers, so a slow one holds up no local file, and each has only its share of the calls. The
// handle makes 16 calls at a time, and up to 256 if it measures that more are faster. Ranges of one request that lie
// close together share a call, and fail together if it does.
func (h *Handle) OpenSource(name string, src Source) (*File, error) {
	f := &File{h: h, host: &hostio.File{}}
	var err error
	if f.source, err = fetch.Open(h.ledger, &f.host.File, name, src); err != nil {
		return nil, err
	}
	return f, nil
}

// A binding is the files and buffers of a request, by extent.
type binding struct {
	local   []hostio.Range
	fetched []fetch.Range // nil if there is no source among them
}

// add gives extent i its file. Begin refuses an extent that gets none.
func (b *binding) add(i int, e *track.Extent, f *File, buf []byte) {
	if f == nil || f.host == nil {
		return
	}
	e.File = &f.host.File
	b.local[i] = hostio.Range{File: f.host, Buf: buf}
	if f.source == nil {
		return
	}
	if b.fetched == nil {
		b.fetched = make([]fetch.Range, len(b.local))
	}
	b.fetched[i] = fetch.Range{File: f.source, Host: buf}
}
