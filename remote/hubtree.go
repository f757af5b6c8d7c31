package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"time"

	"github.com/penstock-go/penstock/internal/base/redact"
	"github.com/penstock-go/penstock/internal/core/digest"
	"github.com/penstock-go/penstock/internal/core/track"
	"github.com/penstock-go/penstock/remote/internal/store"
)

// These bound a listing whose pages are empty, or whose names are long.
const maxPages, maxNameBytes = 2000, 1024

// A retrier is the Retry or the RetryBriefly of a store.Client.
type retrier func(ctx context.Context, where string, timeout time.Duration, once func(context.Context) error) error

// getJSON decodes an answer of the Hub's API, and returns it with its body closed.
func (h *hubStore) getJSON(ctx context.Context, retry retrier, u *url.URL, into any) (resp *http.Response, err error) {
	var body []byte
	err = retry(ctx, redact.Address(u.String()), h.settings.metadataTimeout, func(ctx context.Context) error {
		if resp, err = h.get(ctx, u, nil, nil); err != nil {
			return h.explain(err)
		}
		defer func() { _ = resp.Body.Close() }()
		body, err = io.ReadAll(resp.Body)
		return err
	})
	if err == nil && json.Unmarshal(body, into) != nil {
		err = fmt.Errorf("%s does not answer with the Hub's JSON. Check HF_ENDPOINT, and whether a proxy wants a login", h.url.Host)
	}
	return resp, err
}

// A hubTree is the listing of a commit.
type hubTree struct {
	folders map[string][]store.Info
	digests map[string]digest.Digest // by file
}

// List goes by the cache if the Hub is not to be had, as a cached model is then all that can be loaded.
func (h *hubStore) List(ctx context.Context, dir string) ([]store.Info, error) {
	var tree *hubTree
	err := h.ask(ctx, h.holdsModel, func(retry retrier) (err error) {
		tree, err = h.wholeTree(ctx, retry)
		return err
	})
	switch {
	case err == nil:
		return tree.folders[dir], nil
	case !errors.As(err, new(notCached)) || !h.cache.holdsSnapshot():
		return nil, err
	}
	return h.cache.list(dir)
}

// wholeTree asks once, since the API has the smaller quota.
func (h *hubStore) wholeTree(ctx context.Context, retry retrier) (_ *hubTree, err error) {
	if h.listing.Acquire(ctx, 1) != nil {
		return nil, track.Cancelled(ctx)
	}
	defer h.listing.Release(1)
	if h.tree == nil {
		h.tree, err = h.fetchTree(ctx, retry)
	}
	return h.tree, err
}

var nextPage = regexp.MustCompile(`<([^>]*)>\s*;\s*rel="?next"?`)

func (h *hubStore) fetchTree(ctx context.Context, retry retrier) (*hubTree, error) {
	tree, count := &hubTree{map[string][]store.Info{}, map[string]digest.Digest{}}, 0
	u := h.at("api", h.repo.kind, h.repo.id, "tree", h.commit)
	u.RawQuery = "recursive=true"
	for range maxPages {
		var page []struct {
			Type, Path, OID string
			Size            int64
			LFS             *struct{ OID string }
		}
		resp, err := h.getJSON(ctx, retry, u, &page)
		if err != nil {
			return nil, err
		}
		if count += len(page); count > store.MaxEntries {
			break
		}
		for _, e := range page {
			if e.Path == "." || len(e.Path) > maxNameBytes || !isLocalName(e.Path) {
				return nil, fmt.Errorf("the Hub lists %q, which is not a path within the repository: %w", store.Scrub(e.Path, nil), fs.ErrInvalid)
			}
			if e.LFS != nil { // the file's own id is then that of a pointer
				e.OID = e.LFS.OID
			}
			tree.digests[e.Path] = hubDigest(e.OID)
			addToTree(tree.folders, store.Info{Path: e.Path, Bytes: e.Size, Folder: e.Type == "directory"})
		}
		next := nextPage.FindStringSubmatch(resp.Header.Get("Link"))
		if next == nil {
			return tree, nil
		}
		link, err := url.Parse(next[1])
		if err != nil {
			return nil, fmt.Errorf("the listing's next page is no URL: %w", fs.ErrInvalid)
		}
		// Only the cursor counts, since a mirror may pass on a link to the Hub itself.
		u = new(*u)
		u.RawQuery = link.RawQuery
	}
	return nil, fmt.Errorf("the listing is beyond the limit of %d entries on %d pages. Name the file or the index", store.MaxEntries, maxPages)
}

// addToTree enters the folders above info too, which a listing need not have.
func addToTree(tree map[string][]store.Info, info store.Info) {
	for {
		dir := path.Dir(info.Path)
		known := tree[dir] != nil
		tree[dir] = append(tree[dir], info)
		if known || dir == "." {
			return
		}
		info = store.Info{Path: dir, Folder: true}
	}
}
