package s3

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/storage"
)

const (
	// All parts but the last have one size, as R2 requires. It grows only for an object that would have too many.
	leastPartBytes = 16 << 20
	maxParts       = 10_000
	// partsAtOnce fills a fast link, as a store limits the rate of each connection. It also bounds the memory.
	partsAtOnce = 16
)

// An upload is a [storage.Draft]. WriteAt fills parts in memory, and each is sent as soon as it is full. An object of one part
// is sent by Publish.
//
// A multipart upload shows in no listing of objects, and MinIO lists it only by its whole key. So an empty object with the
// name of a draft stands for it, by which the next save finds and aborts the uploads of a killed one.
type upload struct {
	to              *prefix
	name, key, id   string
	size, partBytes int64
	opts            storage.WriteOptions
	uploadID        *string // nil for one part
	repeated        bool    // the request that began it, so the store may have a second upload that we have not heard of

	ctx     context.Context
	fail    context.CancelCauseFunc
	sending sync.WaitGroup
	slots   chan struct{} // holds one for each part that is being sent
	spare   chan []byte   // buffers of parts that have been sent

	filling map[int64]*part
	sent    []types.CompletedPart
	written int64
}

type part struct {
	data   []byte
	filled int
}

func (p *prefix) Create(ctx context.Context, name string, size int64, opts storage.WriteOptions) (storage.Draft, error) {
	u := &upload{to: p, name: name, key: p.key(name), id: storage.NewID(), size: size, opts: opts, filling: map[int64]*part{}}
	u.partBytes = max(leastPartBytes, (size/maxParts+1<<20)&^(1<<20-1))
	u.ctx, u.fail = context.WithCancelCause(ctx)
	if opts.Tidy { // a bucket cannot tell a dead draft from a live one, so only that of this name goes
		if _, err := p.Get(ctx, u.draftName()); err == nil {
			_ = p.Delete(ctx, u.draftName()) // what stays is only waste
		}
	}
	if size <= u.partBytes {
		return u, nil
	}
	u.slots, u.spare = make(chan struct{}, partsAtOnce), make(chan []byte, partsAtOnce)
	u.sent = make([]types.CompletedPart, (size+u.partBytes-1)/u.partBytes)
	err := p.Put(ctx, u.draftName(), nil, storage.WriteOptions{})
	if err == nil {
		err = p.request(ctx, u.key, func(ctx context.Context, options ...func(*sdk.Options)) error {
			in := &sdk.CreateMultipartUploadInput{Bucket: &p.bucket.name, Key: &u.key, Metadata: map[string]string{idKey: u.id}}
			out, err := p.bucket.api.CreateMultipartUpload(ctx, in, options...)
			if err == nil {
				u.uploadID = out.UploadId
			}
			u.repeated = u.repeated || err != nil
			return err
		})
	}
	if err != nil {
		_ = u.Abort() // err is the failure that counts
		return nil, err
	}
	return u, nil
}

func (u *upload) draftName() string {
	return path.Join(path.Dir(u.name), commit.DraftName(path.Base(u.name)))
}

func (u *upload) File() *os.File { return nil }

func (u *upload) WriteAt(data []byte, off int64) (n int, _ error) {
	if off < 0 || off+int64(len(data)) > u.size {
		return 0, fmt.Errorf("%d bytes at %d are not within an object of %d: %w", len(data), off, u.size, fs.ErrInvalid)
	}
	for n < len(data) && u.ctx.Err() == nil {
		index := (off + int64(n)) / u.partBytes
		p := u.filling[index]
		if p == nil {
			p = &part{data: u.buffer(min(u.partBytes, u.size-index*u.partBytes))}
			u.filling[index] = p
		}
		copied := copy(p.data[(off+int64(n))%u.partBytes:], data[n:])
		n, p.filled, u.written = n+copied, p.filled+copied, u.written+int64(copied)
		if p.filled == len(p.data) && u.uploadID != nil {
			delete(u.filling, index)
			u.slots <- struct{}{}
			u.sending.Go(func() { u.send(index, p.data) })
		}
	}
	return n, context.Cause(u.ctx)
}

func (u *upload) buffer(size int64) []byte {
	select {
	case spare := <-u.spare:
		if int64(cap(spare)) >= size {
			return spare[:size]
		}
	default:
	}
	return make([]byte, size)
}

func (u *upload) send(index int64, data []byte) {
	defer func() { <-u.slots }()
	number, sum, tries := new(int32(index+1)), md5Of(data), 0
	err := u.to.request(u.ctx, u.key, func(ctx context.Context, options ...func(*sdk.Options)) error {
		tries++
		out, err := u.to.bucket.api.UploadPart(ctx, &sdk.UploadPartInput{
			Bucket: &u.to.bucket.name, Key: &u.key, UploadId: u.uploadID, PartNumber: number, Body: bytes.NewReader(data), ContentMD5: sum,
		}, append(options, unsignedBody)...)
		if err == nil {
			u.sent[index] = types.CompletedPart{ETag: out.ETag, PartNumber: number}
		}
		return err
	})
	if err != nil {
		u.fail(err)
	} else if tries == 1 { // the transport may still be reading the body of a request that has failed
		select {
		case u.spare <- data:
		default:
		}
	}
}

func (u *upload) Publish() error {
	u.sending.Wait()
	err := context.Cause(u.ctx)
	switch {
	case err != nil:
	case u.written != u.size:
		err = fmt.Errorf("%d of its %d bytes have been written: %w", u.written, u.size, fs.ErrInvalid)
	case u.uploadID == nil:
		err = u.to.Put(u.ctx, u.name, cmp.Or(u.filling[0], &part{}).data, u.opts)
	default:
		err = u.complete()
	}
	if err != nil {
		return errors.Join(err, u.Abort())
	}
	u.fail(fs.ErrClosed)
	return nil
}

func (u *upload) complete() error {
	p := u.to
	// SeaweedFS revives an aborted upload when a late part arrives, and would complete it without the earlier parts.
	if _, err := p.Get(u.ctx, u.draftName()); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("another process has aborted the upload of %s, as one that saves the same name does", p.bucket.address(u.key))
	} else if err != nil {
		return err
	}
	err := p.publish(u.ctx, u.key, u.id, u.opts.IfAbsent, func(ctx context.Context, condition *string, options ...func(*sdk.Options)) error {
		_, err := p.bucket.api.CompleteMultipartUpload(ctx, &sdk.CompleteMultipartUploadInput{
			Bucket: &p.bucket.name, Key: &u.key, UploadId: u.uploadID, IfNoneMatch: condition, MultipartUpload: &types.CompletedMultipartUpload{Parts: u.sent},
		}, options...)
		return err
	})
	if err == nil {
		_ = u.deleteDraft(u.ctx) // or else the next save does
	}
	return err
}

// deleteDraft deletes the object that stands for the upload.
func (u *upload) deleteDraft(ctx context.Context) error {
	if u.repeated {
		return u.to.Delete(ctx, u.draftName())
	}
	return u.to.deleteObject(ctx, u.to.key(u.draftName()))
}

func (u *upload) Abort() error {
	u.fail(fs.ErrClosed)
	u.sending.Wait()
	if u.sent == nil {
		return nil
	}
	ctx, stop := storage.ForCleanup(u.ctx)
	defer stop()
	if u.uploadID != nil {
		if err := u.to.abort(ctx, u.key, u.uploadID); err != nil {
			return err
		}
	}
	return u.deleteDraft(ctx)
}

func (p *prefix) abort(ctx context.Context, key string, uploadID *string) error {
	err := p.request(ctx, key, func(ctx context.Context, options ...func(*sdk.Options)) error {
		_, err := p.bucket.api.AbortMultipartUpload(ctx, &sdk.AbortMultipartUploadInput{Bucket: &p.bucket.name, Key: &key, UploadId: uploadID}, options...)
		return err
	})
	if hasCode(err, "NoSuchUpload") {
		return nil
	}
	return err
}

// abortUploads aborts all the unfinished uploads of one key.
func (p *prefix) abortUploads(ctx context.Context, key string) error {
	var uploads []types.MultipartUpload
	err := p.request(ctx, key, func(ctx context.Context, options ...func(*sdk.Options)) error {
		out, err := p.bucket.api.ListMultipartUploads(ctx, &sdk.ListMultipartUploadsInput{Bucket: &p.bucket.name, Prefix: &key}, options...)
		if err == nil {
			uploads = out.Uploads
		}
		return err
	})
	for _, u := range uploads {
		if aws.ToString(u.Key) == key {
			err = errors.Join(err, p.abort(ctx, key, u.UploadId))
		}
	}
	if hasCode(err, "NoSuchUpload") {
		return nil
	}
	return err
}
