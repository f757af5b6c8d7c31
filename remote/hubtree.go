package remote

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"regexp"

	"github.com/penstock-go/penstock/internal/base/redact"
	"github.com/penstock-go/penstock/internal/core/track"
	"github.com/penstock-go/penstock/remote/internal/store"
)

// These bound a listing whose pages are empty, or whose names are long.
const maxPages, maxNameBytes = 2000, 1024

// getJSON decodes an answer of the Hub's API, and returns it with its body closed.
func (h *hubStore) getJSON(ctx context.Context, u *url.URL, into any) (resp *http.Response, err error) {
	var body []byte
	err = h.client.Retry(ctx, redact.Address(u.String()), h.settings.metadataTimeout, func(ctx context.Context) error {
		if resp, err = h.get(ctx, u, nil); err != nil {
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

// List goes by the cache if the Hub is not to be had, as a cached model is then all that can be loaded.
func (h *hubStore) List(ctx context.Context, dir string) ([]store.Info, error) {
	err := h.away
	if err == nil {
		var tree map[string][]store.Info
		if tree, err = h.wholeTree(ctx); !store.Unavailable(err) {
			return tree[dir], err
		}
	}
	if !h.cache.holdsSnapshot() {
		return nil, h.notCached(err)
	}
	return h.cache.list(dir)
}

// wholeTree returns the entries of each folder. It asks once, since the API has the smaller quota.
func (h *hubStore) wholeTree(ctx context.Context) (_ map[string][]store.Info, err error) {
	if h.listing.Acquire(ctx, 1) != nil {
		return nil, track.Cancelled(ctx)
	}
	defer h.listing.Release(1)
	if h.tree == nil {
		h.tree, err = h.fetchTree(ctx)
	}
	return h.tree, err
}

var nextPage = regexp.MustCompile(`<([^>]*)>\s*;\s*rel="?next"?`)

func (h *hubStore) fetchTree(ctx context.Context) (map[string][]store.Info, error) {
	tree, count := map[string][]store.Info{}, 0
	u := h.at("api", h.repo.kind, h.repo.id, "tree", h.commit)
	u.RawQuery = "recursive=true"
	for range maxPages {
		var page []struct {
			Type, Path string
			Size       int64
		}
		resp, err := h.getJSON(ctx, u, &page)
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
			addToTree(tree, store.Info{Path: e.Path, Bytes: e.Size, Folder: e.Type == "directory"})
		}
		next := nextPage.FindStringSubmatch(resp.Header.Get("Link"))
		if next == nil {
			return tree, nil
		}
		if u, err = resp.Request.URL.Parse(next[1]); err != nil {
			return nil, fmt.Errorf("the listing's next page is no URL: %w", fs.ErrInvalid)
		}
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
