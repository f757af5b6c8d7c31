package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/penstock-go/penstock/internal/base/redact"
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
	cache    *hubCache
	away     error // why the Hub is not asked, if it is not

	listing *semaphore.Weighted // guards tree
	tree    map[string][]store.Info
}

func openHub(ctx context.Context, address string, opts *Options) (*FS, string, error) {
	repo, name, err := parseHubAddress(address)
	if err != nil {
		return nil, "", err
	}
	h := &hubStore{repo: repo, listing: semaphore.NewWeighted(1)}
	if h.settings, err = settingsFor(opts); err != nil {
		return nil, "", err
	}
	if h.url, err = parseURL(h.settings.Endpoint + "/"); err != nil {
		return nil, "", fmt.Errorf("the Hub's endpoint (HF_ENDPOINT): %w", err)
	}
	h.header = headerFor(h.url, nil)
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
	h.cache.commit = h.commit
	return &FS{files: store.NewFS(ctx, h), cache: h.cache}, name, nil
}

// pin finds the commit. Without the Hub it is the one that the cache saw last.
func (h *hubStore) pin(ctx context.Context) error {
	if h.settings.offline {
		h.away = store.Explained("HF_HUB_OFFLINE is set. Unset it to ask the Hub", fs.ErrNotExist)
	}
	if commitPattern.MatchString(h.repo.revision) {
		h.commit = h.repo.revision
		return nil
	}
	if h.away == nil {
		var answer struct{ SHA string }
		_, err := h.getJSON(ctx, h.at("api", h.repo.kind, h.repo.id, "revision", url.PathEscape(h.repo.revision)), &answer)
		switch {
		case err == nil && !commitPattern.MatchString(answer.SHA):
			return fmt.Errorf("%s names no commit for the revision, so it is not the Hub. Check HF_ENDPOINT", h.url.Host)
		case !store.Unavailable(err):
			h.commit = answer.SHA
			return err
		}
		h.away = err
	}
	if h.commit = h.cache.ref(); h.commit == "" {
		return h.notCached(h.away)
	}
	if !h.settings.offline {
		h.client.Logger().WarnContext(ctx, "the Hub cannot be reached, so the cached revision is used", "commit", h.commit, "cause", h.away.Error())
	}
	return nil
}

// notCached is for when the Hub is not to be had. If the commit is cached, a name that it lacks is taken not to exist, so that
// a loader goes on to the next that it may have.
func (h *hubStore) notCached(why error) error {
	err := fmt.Errorf("it is not in the cache, and %w", why)
	if h.cache.holdsSnapshot() {
		return store.Explained(err.Error(), why, fs.ErrNotExist)
	}
	return err
}

// at returns a URL of the endpoint. The parts are escaped already.
func (h *hubStore) at(parts ...string) *url.URL { return h.url.JoinPath(parts...) }

func (h *hubStore) Find(ctx context.Context, name string) (*store.Node, error) {
	if !isLocalName(name) {
		return nil, fs.ErrInvalid
	}
	node := h.cache.find(name)
	switch {
	case node != nil:
		return node, h.remember()
	case h.away != nil:
		return nil, h.notCached(h.away)
	case h.cache.knownAbsent(name):
		return nil, fmt.Errorf("the repository has no such file: %w", fs.ErrNotExist)
	}
	node, err := h.findFile(ctx, name)
	if store.Unavailable(err) {
		return nil, h.notCached(err)
	}
	if r, ok := errors.AsType[*store.Refusal](err); !ok || r.Code != "EntryNotFound" {
		return node, err
	}
	tree, listErr := h.wholeTree(ctx)
	if tree[name] != nil {
		return store.Folder(name), nil
	}
	if listErr == nil && h.settings.FillCache {
		listErr = h.cache.markAbsent(name)
	}
	return nil, cmp.Or(listErr, err)
}

// remember lets the revision be found without the Hub, which it may not yet be if the file was cached by its commit.
func (h *hubStore) remember() error {
	if !h.settings.FillCache {
		return nil
	}
	return h.cache.setRef()
}

func (h *hubStore) findFile(ctx context.Context, name string) (*store.Node, error) {
	resolve := h.at(h.repo.page(), "resolve", h.commit, escapePath(name))
	where := fmt.Sprintf("hf://%s@%s/%s", h.repo.page(), h.commit, name)
	locate := func(ctx context.Context) (*url.URL, http.Header, error) {
		data, said, err := h.locate(ctx, resolve)
		if commit := said.Get(commitHeader); commit != "" && commit != h.commit {
			return nil, nil, fmt.Errorf("the Hub was asked for the commit %s, and answered for another", h.commit)
		}
		return data, said, h.explain(err)
	}
	var data *url.URL
	var said http.Header
	err := h.client.Retry(ctx, where, h.settings.metadataTimeout, func(ctx context.Context) (err error) {
		data, said, err = locate(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	hash := contentHash(strings.Trim(strings.TrimPrefix(cmp.Or(said.Get(linkedHashHeader), said.Get("ETag")), "W/"), `"`))
	size, sizeErr := strconv.ParseInt(said.Get(linkedSizeHeader), 10, 64)
	if node := h.cache.findBlob(name, hash); node != nil && (sizeErr != nil || size == node.Bytes) {
		if h.settings.FillCache {
			err = h.cache.link(name, hash)
		}
		return node, err
	}
	l := newLink(&h.origin, data, func(ctx context.Context) (*url.URL, error) {
		data, _, err := locate(ctx)
		return data, err
	})
	object, err := h.client.Pin(ctx, where, l.get)
	switch {
	case err != nil:
		return nil, fmt.Errorf("from %s: %w", data.Host, err)
	case sizeErr == nil && size != object.Size():
		return nil, fmt.Errorf("the Hub says that it has %d bytes, and %s has %d", size, data.Host, object.Size())
	case h.settings.FillCache:
		return h.cache.fill(name, hash, object)
	}
	return store.NodeOf(name, object), nil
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

func (h *hubStore) Close() error {
	h.cache.close()
	h.client.Close()
	return nil
}
