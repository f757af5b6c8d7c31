package store

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// A rangeBody is an answer that must have exactly so many more bytes.
type rangeBody struct {
	io.ReadCloser
	left int64
}

var (
	errShortBody = transient{error: errors.New("the answer ended before its range did")}
	errLongBody  = errors.New("the server sent more bytes than the range that it named. It, or a proxy before it, is faulty")
)

func (b *rangeBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p[:min(int64(len(p)), b.left)])
	b.left -= int64(n)
	switch {
	case b.left > 0 && err == io.EOF:
		return n, errShortBody
	case b.left > 0:
		return n, err
	case err == nil:
		// An answer of no stated length has to be read to its end, which also frees the connection.
		if more, _ := b.ReadCloser.Read(make([]byte, 1)); more > 0 {
			return 0, errLongBody
		}
	}
	return n, io.EOF
}

// A rangeReader reads one range, in as many requests as it takes.
type rangeReader struct {
	ctx      context.Context
	object   *Object
	off, end int64
	body     *rangeBody // nil between two requests
	tries    tries
	sent     sentRange // what has been returned, if the object keeps track of that
}

// connect gets an answer for the rest of the range, after the failure of the last one, if it failed.
func (r *rangeReader) connect(err error) error {
	o := r.object
	for {
		if last := o.lastFailure.recent(o.where); last != nil {
			return last
		}
		if err != nil {
			if err = r.tries.failed(r.ctx, err); err != nil {
				return r.giveUp(err)
			}
		}
		if err = r.tries.begin(r.ctx); err != nil {
			return err
		}
		if r.body, err = o.request(r.ctx, r.off, r.end-r.off); err == nil {
			return nil
		}
	}
}

func (r *rangeReader) giveUp(err error) error {
	err = fmt.Errorf("%s: %w", r.object.where, err)
	r.object.lastFailure.note(r.object.where, err)
	return err
}

func (r *rangeReader) Read(p []byte) (int, error) {
	var failed error
	for r.off < r.end && len(p) > 0 {
		if r.body == nil {
			if err := r.connect(failed); err != nil {
				return 0, err
			}
		}
		n, err := r.body.Read(p)
		if err != nil {
			r.disconnect()
		}
		if n > 0 { // a failure that came with it costs no try
			r.off += int64(n)
			r.tries.progress(n)
			if r.object.sent != nil {
				r.sent.n, r.sent.sum = r.sent.n+int64(n), crc32.Update(r.sent.sum, crc32.IEEETable, p[:n])
			}
			return n, nil
		}
		failed = err
	}
	if r.off == r.end {
		return 0, io.EOF
	}
	return 0, nil
}

func (r *rangeReader) disconnect() {
	if r.body != nil {
		_ = r.body.Close() // the reads have reported all that matters
		r.body = nil
	}
}

func (r *rangeReader) Close() error {
	r.disconnect()
	if r.sent.n > 0 {
		r.object.sent.add(r.sent)
		r.sent.n = 0
	}
	return nil
}
