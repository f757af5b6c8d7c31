package s3

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/penstock-go/penstock/internal/base/nilctx"
	"github.com/penstock-go/penstock/internal/base/redact"
	"github.com/penstock-go/penstock/internal/core/track"
	"github.com/penstock-go/penstock/remote/internal/store"
)

// Options refines Open. A zero field takes its default.
type Options struct {
	// Config replaces the SDK's default one. Its retries are not used, and of its HTTP client only the TLS settings.
	Config *aws.Config
	// Endpoint is the URL of a compatible store, in place of AWS_ENDPOINT_URL or the profile's.
	Endpoint string
	// Region is in place of AWS_REGION or the profile's. A bucket that names another region is asked there.
	Region string
	// Anonymous signs nothing, for a public bucket. So does AWS_NO_SIGN_REQUEST=true.
	Anonymous bool
	// VirtualHosted puts the bucket before a compatible store's host name, and not into the path. So does
	// AWS_S3_ADDRESSING_STYLE=virtual.
	VirtualHosted bool
	// RequesterPays agrees to pay for the requests to a bucket that demands it. So does AWS_REQUEST_PAYER=requester.
	RequesterPays bool

	// Timeout and Logger are those of [remote.Options].
	Timeout time.Duration
	Logger  *slog.Logger
}

// An FS is the objects of a bucket. They are [io.ReaderAt], and any goroutine may use it.
type FS struct{ files store.FS }

// Open returns the bucket of s3://bucket/key, and the name in it of that object or prefix. The ARN of an access point
// may stand for the bucket. opts may be nil.
//
// The methods of the FS and of its files end with ctx. A load has its own context.
func Open(ctx context.Context, address string, opts *Options) (fsys *FS, name string, err error) {
	b := &bucket{}
	if b.name, name, err = parseAddress(address); err == nil {
		err = b.connect(ctx, cmp.Or(opts, &Options{}))
	}
	if err != nil {
		return nil, "", fmt.Errorf("s3: open %s: %w", redact.Address(address), err)
	}
	b.named, b.prefix = name, strings.HasSuffix(address, "/")
	return &FS{store.NewFS(ctx, b)}, name, nil
}

var (
	bucketPattern = regexp.MustCompile(`^[\w][\w.-]*$`)
	// An access point's ARN has slashes of its own.
	accessPointPattern = regexp.MustCompile(`^(arn:[\w-]+:s3[\w-]*:[\w-]*:\d+:(?:outpost[/:][\w-]+[/:])?accesspoint[/:][\w.-]+)(?:/(.*))?$`)
)

// parseAddress takes the key as it stands, as the AWS command does: a "%" or a "?" is part of it.
func parseAddress(address string) (bucket, name string, err error) {
	scheme, rest, _ := strings.Cut(address, "://")
	bucket, key, _ := strings.Cut(rest, "/")
	arn := accessPointPattern.FindStringSubmatch(rest)
	if arn != nil {
		bucket, key = arn[1], arn[2]
	}
	name = cmp.Or(strings.TrimSuffix(key, "/"), ".")
	switch {
	case !strings.EqualFold(scheme, "s3") || arn == nil && !bucketPattern.MatchString(bucket):
		return "", "", fmt.Errorf("the form is s3://bucket/key, and a store's own host goes in AWS_ENDPOINT_URL: %w", fs.ErrInvalid)
	case !fs.ValidPath(name):
		return "", "", fmt.Errorf(`a key with an empty element, "." or ".." is no file name. Load it by a presigned URL: %w`, fs.ErrInvalid)
	}
	return bucket, name, nil
}

func (b *bucket) connect(ctx context.Context, opts *Options) error {
	if ctx == nil {
		return nilctx.Err
	}
	cfg, err := opts.config(ctx)
	if err != nil {
		return err
	}
	var secure *tls.Config // which has AWS_CA_BUNDLE
	if theirs, ok := cfg.HTTPClient.(*awshttp.BuildableClient); ok {
		secure = theirs.GetTransport().TLSClientConfig
	} else if theirs, ok := cfg.HTTPClient.(*http.Client); ok {
		if transport, ok := theirs.Transport.(*http.Transport); ok {
			secure = transport.TLSClientConfig
		}
	}
	b.client, err = store.NewClient(store.Config{
		TLS: secure, Timeout: opts.Timeout, Logger: opts.Logger,
		Unreachable: "Check the endpoint (AWS_ENDPOINT_URL) and the region (AWS_REGION)",
		Untrusted:   "If it comes from a private authority, name that one's certificate in AWS_CA_BUNDLE",
	})
	if err != nil {
		return err
	}
	b.api = sdk.NewFromConfig(cfg, func(o *sdk.Options) {
		if opts.Endpoint != "" {
			o.BaseEndpoint = &opts.Endpoint
		}
		virtual := opts.VirtualHosted || strings.EqualFold(os.Getenv("AWS_S3_ADDRESSING_STYLE"), "virtual")
		o.UseARNRegion = strings.HasPrefix(b.name, "arn:")
		o.UsePathStyle = o.BaseEndpoint != nil && !virtual && !o.UseARNRegion
		o.APIOptions = append(o.APIOptions, aroundSigning)
		if opts.RequesterPays || strings.EqualFold(os.Getenv("AWS_REQUEST_PAYER"), "requester") {
			o.APIOptions = append(o.APIOptions, smithyhttp.SetHeaderValue("X-Amz-Request-Payer", "requester"))
		}
		o.HTTPClient, o.Retryer, o.RetryMaxAttempts, o.Logger = b.client, aws.NopRetryer{}, 0, logging.Nop{}
		// A range has no checksum, and asking for one fails on some stores.
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	})
	if endpoint := b.api.Options().BaseEndpoint; endpoint != nil {
		if u, err := url.Parse(*endpoint); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil {
			return fmt.Errorf("the endpoint (AWS_ENDPOINT_URL) is not a URL of the form http[s]://host[:port]: %w", fs.ErrInvalid)
		}
	}
	b.region.Store(new(cmp.Or(cfg.Region, "us-east-1")))
	return checkCredentials(ctx, b.api.Options().Credentials)
}

func (o *Options) config(ctx context.Context) (cfg aws.Config, err error) {
	if o.Config != nil {
		cfg = o.Config.Copy()
	} else if cfg, err = config.LoadDefaultConfig(ctx, config.WithLogger(logging.Nop{})); err != nil {
		return cfg, fmt.Errorf("the AWS configuration (AWS_PROFILE, AWS_CA_BUNDLE, ~/.aws/config): %w", err)
	}
	cfg.Region = cmp.Or(o.Region, cfg.Region)
	if unsigned, _ := strconv.ParseBool(os.Getenv("AWS_NO_SIGN_REQUEST")); unsigned || o.Anonymous {
		cfg.Credentials = aws.AnonymousCredentials{}
	}
	return cfg, nil
}

// checkCredentials tells a lack of them from every later failure. The SDK keeps them, and renews those that expire.
func checkCredentials(ctx context.Context, provider aws.CredentialsProvider) error {
	if provider == nil { // which the SDK makes of anonymous ones
		return nil
	}
	_, err := provider.Retrieve(ctx)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return track.Cancelled(ctx)
	}
	return store.Explained(fmt.Sprintf("there are no credentials (%s). Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, "+
		"or AWS_NO_SIGN_REQUEST=true for a public bucket", store.Scrub(err.Error(), nil)), fs.ErrPermission)
}

// Open implements [fs.FS].
func (f *FS) Open(name string) (fs.File, error) { return f.files.Open(name) }

// Stat implements [fs.StatFS].
func (f *FS) Stat(name string) (fs.FileInfo, error) { return f.files.Stat(name) }

// ReadDir implements [fs.ReadDirFS].
func (f *FS) ReadDir(name string) ([]fs.DirEntry, error) { return f.files.ReadDir(name) }

// WithContext returns the same files, for calls that end with ctx in place of Open's.
func (f *FS) WithContext(ctx context.Context) fs.FS { return f.files.WithContext(ctx) }

// Close closes the connections. Close the files first.
func (f *FS) Close() error { return f.files.Close() }
