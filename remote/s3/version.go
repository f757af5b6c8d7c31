package s3

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/internal/core/digest"
	"github.com/penstock-go/penstock/remote/internal/store"
)

func bareETag(etag string) string { return strings.Trim(strings.TrimPrefix(etag, "W/"), `"`) }

// pin finds an object's version and its checksum. A range has no checksum, so a HEAD runs beside the first GET.
func (b *bucket) pin(ctx context.Context, key string) (*store.Object, error) {
	var head *sdk.HeadObjectOutput
	var asking errgroup.Group
	headCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	asking.Go(func() (err error) {
		head, err = b.head(headCtx, key)
		return err
	})
	object, err := b.client.Pin(ctx, b.address(key), b.getter(key))
	if err != nil {
		cancel()
		_ = asking.Wait()
		return nil, err
	}
	if err := asking.Wait(); err != nil {
		return nil, err
	}
	stated := checksumOf(head)
	if stated.Stated() && object.Size() > 0 && bareETag(aws.ToString(head.ETag)) != bareETag(object.ETag()) {
		return nil, store.Changed("two answers gave different ETags")
	}
	if err := b.compareWithListing(ctx, key, object); err != nil {
		return nil, err
	}
	return object, object.SetDigest(stated)
}

// head returns an empty answer if the store refuses, as it may know no checksums or need a right to the object's KMS key.
func (b *bucket) head(ctx context.Context, key string) (out *sdk.HeadObjectOutput, err error) {
	in := &sdk.HeadObjectInput{Bucket: &b.name, Key: &key, ChecksumMode: types.ChecksumModeEnabled}
	once := func(ctx context.Context) error {
		return b.call(func(inRegion func(*sdk.Options)) (err error) {
			out, err = b.api.HeadObject(ctx, in, inRegion)
			return err
		})
	}
	err = b.client.Retry(ctx, b.address(key), 0, once)
	if r, ok := errors.AsType[*store.Refusal](err); ok && r.Status == http.StatusBadRequest && b.learnRegion(ctx, key) {
		err = b.client.Retry(ctx, b.address(key), 0, once)
	}
	if errors.As(err, new(*store.Refusal)) && !store.Unavailable(err) {
		return &sdk.HeadObjectOutput{}, nil
	}
	return out, err
}

// learnRegion makes a GET, whose refusal has a body that can name the bucket's region. That of a HEAD has none.
func (b *bucket) learnRegion(ctx context.Context, key string) (answered bool) {
	resp, err := b.getter(key)(ctx, http.Header{"Range": {"bytes=0-0"}})
	return err == nil && resp.Body.Close() == nil
}

// checksumOf returns the checksum of the whole object. An upload in parts may have only a checksum of its parts'
// checksums, which not every store marks as such.
func checksumOf(head *sdk.HeadObjectOutput) digest.Digest {
	whole := head.ChecksumType == types.ChecksumTypeFullObject || head.ChecksumType == "" && !strings.Contains(aws.ToString(head.ETag), "-")
	for _, c := range []struct {
		algorithm digest.Algorithm
		value     *string
	}{
		{digest.CRC32C, head.ChecksumCRC32C}, {digest.CRC32, head.ChecksumCRC32}, {digest.CRC64NVME, head.ChecksumCRC64NVME},
		{digest.SHA256, head.ChecksumSHA256}, {digest.SHA1, head.ChecksumSHA1},
	} {
		sum, err := base64.StdEncoding.DecodeString(aws.ToString(c.value))
		d := digest.Digest{Algorithm: c.algorithm, Hex: hex.EncodeToString(sum)}
		if err == nil && len(sum) == d.New(0).Size() && (whole || c.algorithm == digest.CRC64NVME) {
			return d
		}
	}
	return digest.Digest{}
}

// compareWithListing fails if the object has been replaced since a listing showed it beside the other files of its model.
// Some stores list another ETag than they serve, so only a second listing proves a change.
func (b *bucket) compareWithListing(ctx context.Context, key string, object *store.Object) error {
	listed, ok := b.listed.Load(key)
	if !ok || listed == "" || listed == bareETag(object.ETag()) {
		return nil
	}
	page, err := b.listPage(ctx, &sdk.ListObjectsV2Input{Prefix: &key, MaxKeys: new(int32(1))})
	if err != nil || len(page.Contents) == 0 || aws.ToString(page.Contents[0].Key) != key {
		return err
	}
	if now := bareETag(aws.ToString(page.Contents[0].ETag)); now != listed {
		return store.Changed("it was listed with the ETag '%s', and now has '%s'", store.Scrub(listed.(string), nil), store.Scrub(now, nil))
	}
	return nil
}
