package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/penstock-go/penstock/internal/base/nilctx"
	"github.com/penstock-go/penstock/internal/base/redact"
	"github.com/penstock-go/penstock/remote/internal/store"
)

// ErrChanged matches the error of a read from an object that has been replaced or deleted since it was opened.
var ErrChanged = store.ErrChanged

// Options refines Open. A zero field takes its default.
type Options struct {
	// Header is sent to the server of an http or https address, and not to one that it redirects to.
	Header http.Header

	// Token is for the Hub. The default is HF_TOKEN, or else what "hf auth login" has stored.
	Token string
	// Endpoint is the Hub's URL. The default is HF_ENDPOINT, or else https://huggingface.co.
	Endpoint string
	// CacheDir is the Hugging Face cache. The default follows HF_HUB_CACHE and HF_HOME.
	CacheDir string
	// FillCache also writes what is read from the Hub to that cache. A file enters it when all of it has been read and
	// has the Hub's hash. If it has another, or cannot be written, the load fails. See [FS.CompleteCache].
	FillCache bool

	// Timeout is how long a read may go without progress, over all its tries: 30 seconds by default. A wait that the
	// server asks for, of up to ten minutes, does not count.
	Timeout time.Duration
	// TLS is for a private authority or a client certificate.
	TLS *tls.Config
	// Transport replaces ours, which speaks HTTP/1.1, keeps hundreds of connections, and follows HTTPS_PROXY.
	Transport http.RoundTripper
	// Logger, if set, is told of each retry at the debug level. It is warned of a long wait, and of a revision that is
	// taken from the cache because the Hub fails or refuses.
	Logger *slog.Logger

	patient bool // wait for the Hub even if the cache has a model
}

// An FS is files on a server. They are [io.ReaderAt], and any goroutine may use it.
type FS struct {
	files store.FS
	hub   *hubStore // nil for a web server
}

// Open returns the file system that holds what address names, and its name there. opts may be nil.
//
//   - http://host/path and https://host/path name a file, or a folder that has a model's usual names. The root is the
//     URL's folder. A query, such as a signature, is sent for every file in it.
//   - hf://[datasets/|spaces/]owner/name[:variant][@revision][/path] names a repository, which is the root, or something
//     in it. So does the URL of a page of the Hub. Files in the Hugging Face cache are read from there.
//
// The methods of the FS and of its files end with ctx. A load has its own context.
func Open(ctx context.Context, address string, opts *Options) (fsys *FS, name string, err error) {
	opts = cmp.Or(opts, &Options{})
	address = strings.TrimSpace(address)
	scheme, rest, _ := strings.Cut(address, "://")
	switch scheme = strings.ToLower(scheme); {
	case ctx == nil:
		err = nilctx.Err
	case scheme == "hf":
		fsys, name, err = openHub(ctx, rest, opts)
	case scheme == "http" || scheme == "https":
		fsys, name, err = openWeb(ctx, address, opts)
	case scheme == "s3":
		err = fmt.Errorf("package remote/s3 opens this kind of address: %w", fs.ErrInvalid)
	default:
		err = fmt.Errorf("an address begins with http://, https:// or hf://: %w", fs.ErrInvalid)
	}
	if err != nil {
		return nil, "", fmt.Errorf("remote: open %s: %w", redact.Address(address), err)
	}
	return fsys, name, nil
}

func (o *Options) newClient(unreachable string) (*store.Client, error) {
	return store.NewClient(store.Config{
		Transport: o.Transport, TLS: o.TLS, Timeout: o.Timeout, Logger: o.Logger, Unreachable: unreachable,
		Untrusted: "If it comes from a private authority, name that one's certificate in SSL_CERT_FILE",
	})
}

// Open implements [fs.FS]. A file has the method Source, which gives an aio.Source for a handle, unless it is an
// *os.File from the Hugging Face cache.
func (f *FS) Open(name string) (fs.File, error) { return f.files.Open(name) }

// Stat implements [fs.StatFS].
func (f *FS) Stat(name string) (fs.FileInfo, error) { return f.files.Stat(name) }

// ReadDir implements [fs.ReadDirFS]. A web server has no listings, and the error then matches [errors.ErrUnsupported].
func (f *FS) ReadDir(name string) ([]fs.DirEntry, error) { return f.files.ReadDir(name) }

// WithContext returns the same files, for calls that end with ctx in place of Open's.
func (f *FS) WithContext(ctx context.Context) fs.FS { return f.files.WithContext(ctx) }

// Variant returns what follows the colon in an address such as hf://owner/name:Q4_K_M. A load takes it as its default.
func (f *FS) Variant() string {
	if f.hub == nil {
		return ""
	}
	return f.hub.repo.variant
}

// CompleteCache returns once every file that has been opened is in the cache, with the other shards of its model. It fetches
// what filters and slices have skipped, and waits for files that another process is fetching. Call it after a load. It does
// nothing without [Options.FillCache].
func (f *FS) CompleteCache(ctx context.Context) error {
	if f.hub == nil || !f.hub.settings.FillCache {
		return nil
	}
	if err := f.hub.completeFills(ctx); err != nil {
		return fmt.Errorf("remote: %w", err)
	}
	return nil
}

// Close closes the connections, and deletes what has not entered the cache. If a whole model has, the cache's branch moves to
// its commit. Close the files first.
func (f *FS) Close() error { return f.files.Close() }
