package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-go/penstock/internal/base/nilctx"
	"github.com/penstock-go/penstock/internal/core/digest"
)

const (
	// The request that pins an object gets this much of it, which is enough to tell its format.
	headBytes = 4 << 10
	// An object up to this size, such as an index, is kept in memory if its server has no ranges.
	maxWholeBytes = 16 << 20
	// ReadAt keeps at most this much, which is more than any header that a format accepts.
	maxHeadBytes = 128 << 20
)

// A Getter sends one GET for an object, with these headers added. An answer that is no success is a [Refusal]'s error.
type Getter func(ctx context.Context, header http.Header) (*http.Response, error)

// An Object is one version of something on a server. It is an aio.StreamingSource.
type Object struct {
	client *Client
	where  string // for messages
	get    Getter

	size      int64
	modified  time.Time
	validator validator
	fresh     bool // see tooFresh
	digest    digest.Digest
	immutable bool
	sent      *sentRanges // nil if versions can be told apart without it

	first         []byte      // from the request that pinned it
	unconditional atomic.Bool // the server refuses conditions that hold
	lastFailure   lastFailure

	mu   sync.Mutex
	head []byte // first, and what ReadAt has added
}

// Pin asks for an object's first bytes, and so learns its size and version. A HEAD would not do: a URL is signed for
// one method, and proxies strip the length.
func (c *Client) Pin(ctx context.Context, where string, get Getter) (*Object, error) {
	o := &Object{client: c, where: where, get: get}
	err := c.Retry(ctx, where, 0, o.pin)
	if err == nil && o.fresh {
		if err = sleep(ctx, time.Second); err == nil {
			err = c.Retry(ctx, where, 0, o.pin)
		}
	}
	if err != nil {
		return nil, err
	}
	if o.head = slices.Clip(o.first); o.validator == (validator{}) {
		o.sent = &sentRanges{}
	}
	return o, nil
}

// SetDigest records the hash that the server states, before the object is read. It fails if Pin has fetched all of the
// object, with another hash.
func (o *Object) SetDigest(d digest.Digest) error {
	if o.digest = d; int64(len(o.first)) == o.size {
		return d.Check(o.first)
	}
	return nil
}

// SetImmutable is for an object that is addressed by its content or its commit. Its validator is then ignored, since each
// server of a CDN may have its own.
func (o *Object) SetImmutable() { o.immutable, o.validator, o.sent = true, validator{}, nil }

// Digest returns the hash that the server states, if any.
func (o *Object) Digest() digest.Digest { return o.digest }

// ETag is empty if the server gives none.
func (o *Object) ETag() string {
	if o.validator.name != "ETag" {
		return ""
	}
	return o.validator.value
}

func rangeHeader(off, n int64) http.Header {
	return http.Header{"Range": {fmt.Sprintf("bytes=%d-%d", off, off+n-1)}, "Accept-Encoding": {"identity"}}
}

func (o *Object) pin(ctx context.Context) error {
	resp, err := o.get(ctx, rangeHeader(0, headBytes))
	if beyondEnd(err) { // some servers do not clip a range
		if resp, err = o.get(ctx, rangeHeader(0, 1)); beyondEnd(err) {
			o.size, o.first, o.validator = 0, nil, validator{}
			return nil
		}
	}
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if err := checkEncoding(resp); err != nil {
		return err
	}
	o.validator, o.fresh = validatorOf(resp.Header), tooFresh(resp.Header)
	o.modified, _ = http.ParseTime(resp.Header.Get("Last-Modified"))
	if isWhole(resp) {
		return o.keepWhole(resp)
	}
	n, size, err := checkRange(resp, 0, headBytes)
	if err != nil {
		return err
	}
	o.size, o.first = size, make([]byte, n)
	_, err = io.ReadFull(&rangeBody{resp.Body, n}, o.first)
	return err
}

func beyondEnd(err error) bool {
	r, ok := errors.AsType[*Refusal](err)
	return ok && r.Status == http.StatusRequestedRangeNotSatisfiable
}

// isWhole goes by Content-Range too, since some stores send a part with the status 200.
func isWhole(resp *http.Response) bool {
	part := resp.Header.Get("Content-Range")
	return resp.StatusCode == http.StatusOK && (part == "" || part == fmt.Sprintf("bytes 0-%d/%d", resp.ContentLength-1, resp.ContentLength))
}

func (o *Object) keepWhole(resp *http.Response) (err error) {
	if resp.ContentLength > maxWholeBytes {
		return errNoRanges
	}
	if o.first, err = io.ReadAll(io.LimitReader(resp.Body, maxWholeBytes+1)); err != nil {
		return err
	}
	if o.size = int64(len(o.first)); o.size > maxWholeBytes {
		return errNoRanges
	}
	return nil
}

func checkEncoding(resp *http.Response) error {
	switch encoding := strings.ToLower(resp.Header.Get("Content-Encoding")); encoding {
	case "", "identity", "aws-chunked": // some stores keep the last from the upload, though they have undone it
		return nil
	default:
		return Explained(fmt.Sprintf("the server compresses the object (Content-Encoding: %s) though it was asked not to, and ranges of that "+
			"are of no use. Turn compression off for it, or store it uncompressed", Scrub(encoding, nil)), errors.ErrUnsupported)
	}
}

// checkRange returns the bytes that an answer to a request for up to n at off has, and the object's size.
func checkRange(resp *http.Response, off, n int64) (got, size int64, err error) {
	var first, last int64
	text := resp.Header.Get("Content-Range")
	_, err = fmt.Sscanf(text+"\n", "bytes %d-%d/%d\n", &first, &last, &size)
	got = last - first + 1
	switch {
	case resp.StatusCode != http.StatusPartialContent && resp.StatusCode != http.StatusOK:
		return 0, 0, fmt.Errorf("the server answered a request for a range with the status %d", resp.StatusCode)
	case err != nil || first != off || got <= 0 || got > n || last >= size:
		return 0, 0, fmt.Errorf("the server was asked for bytes %d-%d, and answered with the range %q. It, or a proxy before it, is faulty", off, off+n-1, Scrub(text, nil))
	case resp.ContentLength >= 0 && resp.ContentLength != got:
		return 0, 0, fmt.Errorf("the server sent %d bytes as the range %q. It, or a proxy before it, is faulty", resp.ContentLength, text)
	}
	return got, size, nil
}

// request returns a checked answer with some of the n bytes at off, from the first on.
func (o *Object) request(ctx context.Context, off, n int64) (*rangeBody, error) {
	header := rangeHeader(off, n)
	conditional := !o.unconditional.Load() && o.validator.require(header)
	resp, err := o.get(ctx, header)
	if r, ok := errors.AsType[*Refusal](err); ok && conditional && r.Status == http.StatusPreconditionFailed {
		// Some stores refuse their own ETag. The validator of a plain answer tells whether the object has changed.
		if resp, err = o.get(ctx, rangeHeader(off, n)); err == nil && o.validator.compare(resp.Header) == nil {
			o.unconditional.Store(true)
		}
	}
	if r, ok := errors.AsType[*Refusal](err); ok {
		switch r.Status {
		case http.StatusPreconditionFailed, http.StatusRequestedRangeNotSatisfiable:
			return nil, Changed("%v", r)
		case http.StatusNotFound:
			return nil, Changed("it is gone: %v", r)
		}
	}
	if err != nil {
		return nil, err
	}
	got, err := o.check(resp, off, n)
	if err != nil {
		_ = resp.Body.Close()
		return nil, err
	}
	return &rangeBody{resp.Body, got}, nil
}

// check trusts no server to have honoured the request's headers.
func (o *Object) check(resp *http.Response, off, n int64) (got int64, err error) {
	if err := checkEncoding(resp); err != nil {
		return 0, err
	}
	if err := o.validator.compare(resp.Header); err != nil {
		return 0, err
	}
	if isWhole(resp) {
		if n != o.size || resp.ContentLength != n {
			return 0, errNoRanges
		}
		return n, nil
	}
	got, size, err := checkRange(resp, off, n)
	if err == nil && size != o.size {
		return 0, Changed("it had %d bytes, and now has %d", o.size, size)
	}
	return got, err
}

// Size returns the length in bytes.
func (o *Object) Size() int64 { return o.size }

// ModTime is zero if the server gives none.
func (o *Object) ModTime() time.Time { return o.modified }

// Close does nothing, as the connections are the client's.
func (*Object) Close() error { return nil }

// ReadAt fills p. Of an object with a digest, it keeps what it reads from the start without a gap, which is a header or a
// small file. So a header that is read again to be hashed is the one that was parsed, and a small file is verified here.
func (o *Object) ReadAt(ctx context.Context, p []byte, off int64) error {
	if !o.digest.Stated() || off < 0 {
		return o.fetch(ctx, p, off)
	}
	n := 0
	if head := o.kept(); off < int64(len(head)) {
		n = copy(p, head[off:])
	}
	if err := o.fetch(ctx, p[n:], off+int64(n)); err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if off > int64(len(o.head)) {
		return nil
	}
	// What another goroutine has kept meanwhile comes first.
	if n = copy(p, o.head[off:]); n == len(p) || off+int64(len(p)) > maxHeadBytes {
		return nil
	}
	head := append(o.head, p[n:]...)
	if int64(len(head)) == o.size {
		if err := o.digest.Check(head); err != nil {
			return fmt.Errorf("%s: %w", o.where, err)
		}
	}
	o.head = head
	return nil
}

func (o *Object) kept() []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.head
}

func (o *Object) fetch(ctx context.Context, p []byte, off int64) error {
	body, err := o.ReadRange(ctx, off, int64(len(p)))
	if err != nil {
		return err
	}
	_, err = io.ReadFull(body, p)
	return errors.Join(err, body.Close())
}

// ReadRange returns when the server has answered. The reader resumes an answer that breaks off or stalls.
func (o *Object) ReadRange(ctx context.Context, off, n int64) (io.ReadCloser, error) {
	switch head := o.kept(); {
	case ctx == nil:
		return nil, nilctx.Err
	case off < 0 || n < 0 || n > o.size-off:
		return nil, fmt.Errorf("%s: %d bytes at offset %d are not within its %d: %w", o.where, n, off, o.size, fs.ErrInvalid)
	case n == 0:
		return http.NoBody, nil
	case off+n <= int64(len(head)):
		return io.NopCloser(bytes.NewReader(head[off : off+n])), nil
	}
	r := &rangeReader{ctx: ctx, object: o, off: off, end: off + n, sent: sentRange{off: off}}
	r.tries = tries{client: o.client, where: o.where, timeout: o.client.cfg.Timeout}
	if err := r.connect(nil); err != nil {
		return nil, err
	}
	return r, nil
}
