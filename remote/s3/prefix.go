package s3

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/remote/internal/store"
)

// Importing this package lets saves take its addresses.
func init() {
	storage.RegisterStore("s3", func(ctx context.Context, address string) (storage.Store, error) {
		return openPrefix(ctx, address, &Options{})
	})
}

// A prefix is the [storage.Store] of the keys under one.
type prefix struct {
	storage.Leases
	bucket *bucket
	root   string // "." for the whole bucket
}

func openPrefix(ctx context.Context, address string, opts *Options) (_ storage.Store, err error) {
	p := &prefix{bucket: &bucket{}}
	if p.bucket.name, p.root, err = parseAddress(address); err == nil {
		err = p.bucket.connect(ctx, opts)
	}
	if err != nil {
		return nil, err
	}
	p.Store, p.Stamps = p, p.stamps
	return p, nil
}

func (p *prefix) key(name string) string { return path.Join(p.root, name) }

// Files starts afresh each time, as a file system keeps to the versions that it has seen.
func (p *prefix) Files(ctx context.Context) (storage.FS, string) {
	b := &bucket{name: p.bucket.name, named: p.root, prefix: true, client: p.bucket.client, api: p.bucket.api}
	b.region.Store(p.bucket.region.Load())
	in, _ := storage.In(ctx, &FS{store.NewFS(ctx, b)}) // it fails only without a context
	return in, p.root
}

func (p *prefix) CloseIdle() { p.bucket.client.Close() }

// A bucket has no folders, and a change is durable when it is answered.
func (p *prefix) DeleteFolder(context.Context, string) error { return nil }
func (p *prefix) Sync(context.Context, string) error         { return nil }

// writePatience is how long a request is repeated. A save that gives up loses much work, and a store that throttles needs time
// to scale up.
const writePatience = 2 * time.Minute

// request makes a request, and repeats it after a failure that may pass.
func (p *prefix) request(ctx context.Context, key string, send func(ctx context.Context, options ...func(*sdk.Options)) error) error {
	b := p.bucket
	err := b.client.Retry(ctx, b.address(key), writePatience, func(ctx context.Context) error {
		return b.call(func(inRegion func(*sdk.Options)) error { return send(ctx, inRegion, withMD5Only) })
	})
	if err != nil {
		return fmt.Errorf("%s: %w", b.address(key), explainSave(err))
	}
	return nil
}

// withMD5Only leaves the checking of a body to Content-MD5, the one checksum that every store takes and checks. Several refuse
// the SDK's own CRC, or ignore it.
func withMD5Only(o *sdk.Options) {
	o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
}

// unsignedBody saves a second pass over the body, for SHA-256. The signature covers its MD5.
var unsignedBody = sdk.WithAPIOptions(signer.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware)

func md5Of(data []byte) *string {
	sum := md5.Sum(data)
	return new(base64.StdEncoding.EncodeToString(sum[:]))
}

// explainSave gives a refusal the meaning that it has for a save.
func explainSave(err error) error {
	r, ok := errors.AsType[*store.Refusal](err)
	switch {
	case !ok:
	case r.Code == "NoSuchBucket": // which is not the same as a run without checkpoints
		return r.Means(fs.ErrInvalid, "there is no such bucket", "Check its name, and AWS_ENDPOINT_URL if it is not on AWS")
	case r.Status == http.StatusInsufficientStorage || slices.Contains([]string{"QuotaExceeded", "XMinioAdminBucketQuotaExceeded"}, r.Code):
		return r.Means(syscall.ENOSPC, "the bucket is full", "Delete something, or raise its quota")
	case r.Status == http.StatusPreconditionFailed || r.Code == "ConditionalRequestConflict":
		return r.Means(fs.ErrExist, "another process has written that object", "Give each job a prefix of its own")
	case r.Code == "AccessDenied":
		return r.Means(fs.ErrPermission, "access is denied", "A save needs s3:PutObject, s3:GetObject, s3:DeleteObject, s3:AbortMultipartUpload, "+
			"s3:ListBucket and s3:ListBucketMultipartUploads, in a bucket that is neither read-only nor full")
	}
	return err
}

func hasCode(err error, codes ...string) bool {
	r, ok := errors.AsType[*store.Refusal](err)
	return ok && slices.Contains(codes, r.Code)
}

func (p *prefix) Get(ctx context.Context, name string) (data []byte, err error) {
	key := p.key(name)
	err = p.request(ctx, key, func(ctx context.Context, options ...func(*sdk.Options)) error {
		out, err := p.bucket.api.GetObject(ctx, &sdk.GetObjectInput{Bucket: &p.bucket.name, Key: &key}, options...)
		if err != nil {
			return err
		}
		defer func() { _ = out.Body.Close() }() // it was only read
		data, err = io.ReadAll(out.Body)
		return err
	})
	return data, err
}

func (p *prefix) Has(ctx context.Context, name string) (bool, error) {
	key := p.key(name)
	err := p.request(ctx, key, func(ctx context.Context, options ...func(*sdk.Options)) error {
		_, err := p.bucket.api.HeadObject(ctx, &sdk.HeadObjectInput{Bucket: &p.bucket.name, Key: &key}, options...)
		return err
	})
	// The answer to a HEAD has no body, so there is no error code to go by.
	if refusal, ok := errors.AsType[*store.Refusal](err); ok && refusal.Status == http.StatusNotFound {
		return false, nil
	}
	return err == nil, err
}

// idKey is the metadata by which a writer knows its own object.
const idKey = "penstock-id"

// publish sends the request that makes an object visible, with the condition "*" or nil.
//
// If an answer is lost, the repeat can be refused although the first request has worked. The object then has our id.
func (p *prefix) publish(ctx context.Context, key, id string, ifAbsent bool, send func(ctx context.Context, ifNoneMatch *string, options ...func(*sdk.Options)) error) error {
	try := func(condition *string) error {
		return p.request(ctx, key, func(ctx context.Context, options ...func(*sdk.Options)) error {
			return send(ctx, condition, options...)
		})
	}
	var err error
	if ifAbsent {
		err = try(new("*"))
	}
	if !ifAbsent || hasCode(err, "NotImplemented") {
		err = try(nil)
	}
	if !errors.Is(err, fs.ErrExist) && !hasCode(err, "NoSuchUpload") {
		return err
	}
	var ours bool
	_ = p.request(ctx, key, func(ctx context.Context, options ...func(*sdk.Options)) error { // err stands, if this fails
		out, err := p.bucket.api.HeadObject(ctx, &sdk.HeadObjectInput{Bucket: &p.bucket.name, Key: &key}, options...)
		ours = err == nil && out.Metadata[idKey] == id
		return err
	})
	if ours {
		return nil
	}
	return err
}

func (p *prefix) Put(ctx context.Context, name string, data []byte, opts storage.WriteOptions) error {
	key, id, sum := p.key(name), storage.NewID(), md5Of(data)
	return p.publish(ctx, key, id, opts.IfAbsent, func(ctx context.Context, condition *string, options ...func(*sdk.Options)) error {
		_, err := p.bucket.api.PutObject(ctx, &sdk.PutObjectInput{
			Bucket: &p.bucket.name, Key: &key, Body: bytes.NewReader(data), ContentMD5: sum, IfNoneMatch: condition, Metadata: map[string]string{idKey: id},
		}, append(options, unsignedBody)...)
		return err
	})
}

// list visits the names in dir that begin with start. A folder has no time.
func (p *prefix) list(ctx context.Context, dir, start string, visit func(base string, modified *time.Time)) error {
	folder := strings.TrimPrefix(p.key(dir)+"/", "./")
	in := &sdk.ListObjectsV2Input{Bucket: &p.bucket.name, Prefix: new(folder + start), Delimiter: new("/")}
	add := func(key *string, modified *time.Time) {
		if base := strings.TrimSuffix(strings.TrimPrefix(aws.ToString(key), folder), "/"); fs.ValidPath(base) && base != "." {
			visit(base, modified)
		}
	}
	for range maxPages {
		var page *sdk.ListObjectsV2Output
		err := p.request(ctx, folder, func(ctx context.Context, options ...func(*sdk.Options)) (err error) {
			page, err = p.bucket.api.ListObjectsV2(ctx, in, options...)
			return err
		})
		if err != nil {
			return err
		}
		for _, o := range page.Contents {
			add(o.Key, cmp.Or(o.LastModified, &time.Time{}))
		}
		for _, folder := range page.CommonPrefixes {
			add(folder.Prefix, nil)
		}
		if in.ContinuationToken = page.NextContinuationToken; !aws.ToBool(page.IsTruncated) {
			return nil
		}
	}
	return fmt.Errorf("the listing of %s has more than %d pages", p.bucket.address(folder), maxPages)
}

func (p *prefix) List(ctx context.Context, dir string) (items []storage.Item, _ error) {
	err := p.list(ctx, dir, "", func(base string, modified *time.Time) {
		item := storage.Item{Name: base, DraftOf: commit.DraftOf(base)}
		if modified == nil {
			item = storage.Item{Name: base, Kind: storage.KindFolder}
		}
		items = append(items, item)
	})
	slices.SortFunc(items, func(a, b storage.Item) int { return strings.Compare(a.Name, b.Name) })
	return items, err
}

func (p *prefix) stamps(ctx context.Context, dir, start string) (stamps []storage.Stamp, _ error) {
	err := p.list(ctx, dir, start, func(base string, modified *time.Time) {
		if modified != nil {
			stamps = append(stamps, storage.Stamp{Base: base, Modified: *modified})
		}
	})
	return stamps, err
}

// Delete makes a request for each name, since some stores refuse the checksum that the SDK adds to DeleteObjects.
func (p *prefix) Delete(ctx context.Context, names ...string) error {
	const atOnce = 32
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, name := range names {
		group.Go(func() error {
			if of := commit.DraftOf(path.Base(name)); of != "" {
				if err := p.abortUploads(ctx, p.key(path.Join(path.Dir(name), of))); err != nil {
					return err
				}
			}
			return p.deleteObject(ctx, p.key(name))
		})
	}
	return group.Wait()
}

func (p *prefix) deleteObject(ctx context.Context, key string) error {
	err := p.request(ctx, key, func(ctx context.Context, options ...func(*sdk.Options)) error {
		_, err := p.bucket.api.DeleteObject(ctx, &sdk.DeleteObjectInput{Bucket: &p.bucket.name, Key: &key}, options...)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
