package remote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/base/modelfile"
	"github.com/penstock-go/penstock/internal/base/redact"
	"github.com/penstock-go/penstock/internal/core/digest"
	"github.com/penstock-go/penstock/remote/internal/download"
	"github.com/penstock-go/penstock/remote/internal/store"
)

const (
	commitHeader     = "X-Repo-Commit"
	linkedHashHeader = "X-Linked-Etag"
	linkedSizeHeader = "X-Linked-Size"
)

// A hubStore is one commit of a repository.
type hubStore struct {
	origin
	settings hubSettings
	repo     repository
	commit   string
	named    string // what the address names in the repository
	cache    *hubCache
	fills    fills
	// keepsReceipts is set once the cache is being filled. Until then, nothing is written to it.
	keepsReceipts atomic.Bool
	rechecks      atomic.Bool // receipts are not believed

	// These are set by pin.
	away       error           // why the Hub is not asked, if it is not
	holdsModel bool            // the cache has a whole model of this commit
	files      map[string]bool // the commit's files and folders, if the Hub has said

	failure atomic.Pointer[error] // of a request that the cache made needless

	listing *semaphore.Weighted // guards tree
	tree    *hubTree
}

func openHub(ctx context.Context, address string, opts *Options) (*FS, string, error) {
	repo, name, err := parseHubAddress(address)
	if err != nil {
		return nil, "", err
	}
	h := &hubStore{repo: repo, named: name, listing: semaphore.NewWeighted(1)}
	if h.settings, err = settingsFor(opts); err != nil {
		return nil, "", err
	}
	if h.url, err = parseURL(h.settings.Endpoint + "/"); err != nil {
		return nil, "", fmt.Errorf("the Hub's endpoint (HF_ENDPOINT): %w", err)
	}
	h.header, h.base = headerFor(h.url, nil), strings.TrimSuffix(h.url.Path, "/")
	if h.settings.Token != "" {
		h.header.Set("Authorization", "Bearer "+h.settings.Token)
	}
	if h.client, err = h.settings.newClient("Check HF_ENDPOINT, and HTTPS_PROXY if this machine needs a proxy"); err != nil {
		return nil, "", err
	}
	h.cache = &hubCache{dir: h.settings.CacheDir, repo: repo}
	if err := h.pin(ctx); err != nil {
		h.client.Close()
		return nil, "", err
	}
	h.cache = h.cache.at(h.commit)
	h.holdsModel = h.cache.holdsModel(name)
	h.fills.ctx = ctx
	h.keepsReceipts.Store(opts.FillCache)
	return &FS{files: store.NewFS(ctx, h), hub: h}, name, nil
}

// at returns a URL of the endpoint. The parts are escaped already.
func (h *hubStore) at(parts ...string) *url.URL { return h.url.JoinPath(parts...) }

func (h *hubStore) Find(ctx context.Context, name string) (*store.Node, error) {
	// A loader tries names that the repository may not have. With a whole model in the cache, it is not kept waiting for those.
	optional := h.holdsModel && !h.files[name] && name != h.named
	node, err := h.find(ctx, name, h.settings.FillCache, optional)
	if err == nil && !node.Folder && h.settings.FillCache {
		node.OnOpen = func() (aio.StreamingSource, error) { return h.beginFill(node) }
	}
	return node, err
}

// find looks in the cache, and then asks the Hub. With check it hashes a cached file that Penstock has not verified yet.
func (h *hubStore) find(ctx context.Context, name string, check, optional bool) (*store.Node, error) {
	if !isLocalName(name) {
		return nil, fs.ErrInvalid
	}
	cached, damage := h.checked(ctx, h.cache.find(name), check)
	switch {
	case cached != nil && (cached.Folder || cached.Digest.Stated() || !check):
		return cached, nil
	case damage != nil && !errors.Is(damage, digest.ErrMismatch):
		return nil, damage
	case cached == nil && h.cache.knownAbsent(name):
		return nil, fmt.Errorf("the repository has no such file: %w", fs.ErrNotExist)
	}
	var node *store.Node
	err := h.ask(ctx, damage == nil && (optional || cached != nil), func(retry retrier) (err error) {
		node, err = h.findFile(ctx, retry, name, cached, check)
		return err
	})
	switch {
	case errors.As(err, new(notCached)) && cached != nil:
		return cached, nil
	case errors.As(err, new(notCached)) && damage != nil:
		return nil, fmt.Errorf("the cached copy is damaged (%w), and %s", damage, errors.Unwrap(err).Error())
	case isAbsent(err):
		return h.findFolder(ctx, name, err)
	}
	return node, err
}

// checked returns a cached file unless it is damaged. A small file is always hashed, since it is not read by the loader.
func (h *hubStore) checked(ctx context.Context, node *store.Node, check bool) (*store.Node, error) {
	if node == nil || node.Checked && !h.rechecks.Load() || !node.Digest.Stated() {
		return node, nil
	}
	if kind := modelfile.Parse(node.Path); !check && (kind.Format != modelfile.NotWeights && !kind.Index || node.Bytes > 64<<20) {
		return node, nil
	}
	info, err := download.CheckFile(ctx, node.Local, node.Digest)
	if err != nil {
		return nil, err
	}
	if node.Checked = true; h.keepsReceipts.Load() {
		_ = h.cache.writeReceipt(node.Local, node.Digest, info) // without it, the file is only hashed again
	}
	return node, nil
}

// isAbsent reports whether the Hub has said that the commit has no such file. A mirror may give no code.
func isAbsent(err error) bool {
	r, ok := errors.AsType[*store.Refusal](err)
	return ok && !errors.As(err, new(notCached)) && !errors.As(err, new(dataError)) && (r.Code == "EntryNotFound" || r.Code == "" && r.Status == http.StatusNotFound)
}

// findFolder is for a name that is no file, as absent says.
func (h *hubStore) findFolder(ctx context.Context, name string, absent error) (*store.Node, error) {
	folder := h.files[name]
	if !folder && !store.NamesFile(name) {
		err := h.ask(ctx, h.holdsModel && name != h.named, func(retry retrier) error {
			tree, err := h.wholeTree(ctx, retry)
			folder = err == nil && tree.folders[name] != nil
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	if folder && !store.NamesFile(name) {
		return store.Folder(name), nil
	}
	if r, _ := errors.AsType[*store.Refusal](absent); h.settings.FillCache && !folder && r.Code != "" {
		_ = h.cache.markAbsent(name) // without it, the Hub is only asked again
	}
	return nil, absent
}

// A dataError is a failure of the server that the Hub has redirected to.
type dataError struct{ error }

func (d dataError) Unwrap() error { return d.error }

// resolve returns where a file's bytes are, and the Hub's headers for it.
func (h *hubStore) resolve(ctx context.Context, name string) (*url.URL, http.Header, error) {
	data, said, err := h.locate(ctx, h.at(h.repo.page(), "resolve", h.commit, escapePath(name)))
	if commit := said.Get(commitHeader); commit != "" && commit != h.commit {
		return nil, nil, fmt.Errorf("the Hub was asked for the commit %s, and answered for another", h.commit)
	}
	return data, said, h.explain(err)
}

// findFile asks the Hub. unnamed, if set, is a cached copy whose hash is unknown, as in a cache without symbolic links.
func (h *hubStore) findFile(ctx context.Context, retry retrier, name string, unnamed *store.Node, check bool) (*store.Node, error) {
	where := fmt.Sprintf("hf://%s@%s/%s", h.repo.page(), h.commit, name)
	var data *url.URL
	var said http.Header
	err := retry(ctx, where, h.settings.metadataTimeout, func(ctx context.Context) (err error) {
		data, said, err = h.resolve(ctx, name)
		return err
	})
	if err != nil {
		return nil, err
	}
	stated := h.statedDigest(ctx, name, said)
	size, sizeErr := strconv.ParseInt(said.Get(linkedSizeHeader), 10, 64)
	if unnamed != nil {
		unnamed.Digest = stated
	}
	for _, cached := range []*store.Node{unnamed, h.cache.findBlob(name, stated)} {
		if cached == nil || sizeErr == nil && size != cached.Bytes {
			continue
		}
		if node, err := h.checked(ctx, cached, check); !errors.Is(err, digest.ErrMismatch) {
			return node, err
		}
	}
	l := newLink(&h.origin, data, func(ctx context.Context) (*url.URL, error) {
		data, _, err := h.resolve(ctx, name)
		return data, err
	})
	object, err := h.client.Pin(ctx, where, l.get)
	if err == nil && sizeErr == nil && size != object.Size() {
		return nil, dataError{fmt.Errorf("the Hub says that it has %d bytes, and %s has %d", size, data.Host, object.Size())}
	}
	if err == nil {
		object.SetImmutable()
		err = object.SetDigest(stated)
	}
	if err != nil {
		return nil, dataError{fmt.Errorf("from %s: %w", data.Host, err)}
	}
	return store.NodeOf(name, object), nil
}

// statedDigest returns a file's hash, if the Hub gives one. A mirror that follows the Hub's redirect itself may pass on the
// CDN's ETag, which looks like a SHA-256 and is none. The listing then has the true one.
func (h *hubStore) statedDigest(ctx context.Context, name string, said http.Header) digest.Digest {
	if linked := hubDigest(said.Get(linkedHashHeader)); linked.Stated() {
		return linked
	}
	etag := hubDigest(said.Get("ETag"))
	if etag.Algorithm == digest.GitBlob && said.Get(commitHeader) != "" {
		return etag
	}
	if tree, err := h.wholeTree(ctx, h.client.RetryBriefly); err == nil && tree.digests[name].Stated() {
		return tree.digests[name]
	}
	return etag
}

// explain gives a refusal by the Hub its meaning. The code counts, whatever the status.
func (h *hubStore) explain(err error) error {
	r, ok := err.(*store.Refusal) //nolint:errorlint // one that is wrapped has its meaning
	if !ok {
		return err
	}
	access := "No token was sent: set HF_TOKEN, or run `hf auth login`"
	if h.settings.Token != "" {
		access = "The token's account needs access to it, and a fine-grained token the right to read it"
	}
	switch {
	case r.Code == "GatedRepo":
		return r.Means(fs.ErrPermission, "the repository is gated", fmt.Sprintf("Accept its terms at %s. %s", redact.Address(h.at(h.repo.page()).String()), access))
	case r.Code == "RevisionNotFound":
		return r.Means(fs.ErrNotExist, fmt.Sprintf("the repository has no revision %q", h.repo.revision), "Give a branch, a tag or a commit after the @")
	case r.Code == "EntryNotFound":
		return r.Means(fs.ErrNotExist, "the repository has no such file", "Check the path and the revision")
	case r.Status == http.StatusUnauthorized && strings.Contains(r.Text, "Invalid credentials"):
		return r.Means(fs.ErrPermission, "the Hub does not accept the token", "Put a current one in HF_TOKEN, or run `hf auth login`")
	case r.Code == "RepoNotFound" || r.Status == http.StatusUnauthorized:
		return r.Means(fs.ErrNotExist, "the repository does not exist, or is private", "Check its name. "+access)
	case r.Status == http.StatusForbidden:
		return r.Means(fs.ErrPermission, "the Hub refuses access", access)
	case r.Status == http.StatusNotFound:
		return r.Means(fs.ErrNotExist, h.url.Host+" does not have it, and does not say why as the Hub would", "Check the address and HF_ENDPOINT")
	}
	return r
}

func (h *hubStore) Address(name string) string { return "hf://" + h.repo.page() + "/" + name }

func (h *hubStore) Close() error {
	defer h.client.Close()
	return h.endFills()
}
