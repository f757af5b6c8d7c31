package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/middleware"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/penstock-go/penstock/remote/internal/store"
)

// A bucket is a store.Store. The SDK signs and parses, and the store's client sends, retries and checks.
type bucket struct {
	name   string
	named  string // what the address names in it
	prefix bool   // the address gave that as a folder
	client *store.Client
	api    *sdk.Client

	region atomic.Pointer[string]
	listed sync.Map // from a key to the ETag that a listing first gave for it
}

func (b *bucket) address(name string) string { return "s3://" + b.name + "/" + name }

// call makes one request. If the store answers that the bucket is in another region, it makes a second there.
func (b *bucket) call(request func(inRegion func(*sdk.Options)) error) error {
	region := *b.region.Load()
	inRegion := func(o *sdk.Options) { o.Region = region }
	err := refusalOf(request(inRegion))
	if right := regionOf(err); right != "" && right != region {
		region = right
		b.region.Store(&right)
		err = refusalOf(request(inRegion))
	}
	return explain(err, region)
}

func (b *bucket) getter(key string) store.Getter {
	return func(ctx context.Context, header http.Header) (resp *http.Response, err error) {
		in := &sdk.GetObjectInput{Bucket: &b.name, Key: &key, Range: new(header.Get("Range"))}
		if etag := header.Get("If-Match"); etag != "" {
			in.IfMatch = &etag
		}
		err = b.call(func(inRegion func(*sdk.Options)) error {
			out, err := b.api.GetObject(ctx, in, inRegion)
			if err == nil {
				resp = middleware.GetRawResponse(out.ResultMetadata).(*smithyhttp.Response).Response
				resp.Body = out.Body
			}
			return err
		})
		return resp, err
	}
}

func (b *bucket) Find(ctx context.Context, name string) (*store.Node, error) {
	if name == b.named && b.prefix {
		return store.Folder(name), nil
	}
	object, err := b.pin(ctx, name)
	r, refused := errors.AsType[*store.Refusal](err)
	switch {
	case err == nil && object.Size() > 0:
		return store.NodeOf(name, object), nil
	case err == nil: // some tools mark a folder with an empty object of its name
		if folder, err := b.isFolder(ctx, name); folder {
			return store.Folder(name), nil
		} else if err != nil && !errors.Is(err, fs.ErrPermission) {
			return nil, fmt.Errorf("%s: %w", b.address(name), err)
		}
		return store.NodeOf(name, object), nil
	case refused && (r.Code == "NoSuchKey" || r.Code == "AccessDenied"): // a policy for what is under a prefix denies the prefix itself
		switch folder, listErr := b.isFolder(ctx, name); {
		case folder, errors.Is(listErr, fs.ErrPermission) && name == b.named && !store.NamesFile(name):
			return store.Folder(name), nil
		case listErr != nil && !errors.Is(listErr, fs.ErrPermission):
			err = listErr
		}
	}
	return nil, fmt.Errorf("%s: %w", b.address(name), err)
}

// isFolder reports whether any key lies under name. A page may be empty and still have a next one.
func (b *bucket) isFolder(ctx context.Context, name string) (bool, error) {
	in := &sdk.ListObjectsV2Input{Prefix: new(name + "/"), Delimiter: new("/")}
	for range maxPages {
		page, err := b.listPage(ctx, in)
		if err != nil {
			return false, err
		}
		if found := len(page.Contents)+len(page.CommonPrefixes) > 0; found || !aws.ToBool(page.IsTruncated) {
			return found, nil
		}
		in.ContinuationToken = page.NextContinuationToken
	}
	return false, fmt.Errorf("its listing is still empty after %d pages", maxPages)
}

func (b *bucket) listPage(ctx context.Context, in *sdk.ListObjectsV2Input) (page *sdk.ListObjectsV2Output, err error) {
	in.Bucket = &b.name
	err = b.client.Retry(ctx, b.address(*in.Prefix), 0, func(ctx context.Context) error {
		return b.call(func(inRegion func(*sdk.Options)) (err error) {
			page, err = b.api.ListObjectsV2(ctx, in, inRegion)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	for _, o := range page.Contents {
		b.listed.LoadOrStore(aws.ToString(o.Key), bareETag(aws.ToString(o.ETag)))
	}
	return page, nil
}

// maxPages bounds a listing whose pages are empty.
const maxPages = 2000

func (b *bucket) List(ctx context.Context, dir string) (listing []store.Info, err error) {
	prefix := dir + "/"
	if dir == "." {
		prefix = ""
	}
	// Consoles make a folder as an empty object of its name. That is left out, with all else that is no file name.
	add := func(info store.Info) {
		if base, ok := strings.CutPrefix(info.Path, prefix); ok && fs.ValidPath(base) && base != "." && !strings.Contains(base, "/") {
			listing = append(listing, info)
		}
	}
	in := &sdk.ListObjectsV2Input{Prefix: &prefix, Delimiter: new("/")}
	for pages := 0; pages < maxPages && len(listing) <= store.MaxEntries; pages++ {
		page, err := b.listPage(ctx, in)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", b.address(prefix), err)
		}
		for _, o := range page.Contents {
			add(store.Info{Path: aws.ToString(o.Key), Bytes: aws.ToInt64(o.Size), Modified: aws.ToTime(o.LastModified).Truncate(time.Second)})
		}
		for _, p := range page.CommonPrefixes {
			add(store.Info{Path: strings.TrimSuffix(aws.ToString(p.Prefix), "/"), Folder: true})
		}
		if !aws.ToBool(page.IsTruncated) && len(listing) <= store.MaxEntries {
			return listing, nil
		}
		in.ContinuationToken = page.NextContinuationToken
	}
	return nil, fmt.Errorf("the listing of %s is beyond the limit of %d entries on %d pages. Name the file or the index",
		b.address(prefix), store.MaxEntries, maxPages)
}

func (b *bucket) Address(name string) string { return b.address(name) }
func (b *bucket) Logger() *slog.Logger       { return b.client.Logger() }

func (b *bucket) Close() error {
	b.client.Close()
	return nil
}
