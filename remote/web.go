package remote

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/penstock-go/penstock/internal/base/redact"
	"github.com/penstock-go/penstock/internal/core/digest"
	"github.com/penstock-go/penstock/remote/internal/store"
)

// A webStore is a folder on a server that has only GET.
type webStore struct {
	origin
	named  string                 // the address's last element, or "."
	commit atomic.Pointer[string] // the first that was stated, if the server is the Hub
}

func openWeb(ctx context.Context, address string, opts *Options) (*FS, string, error) {
	u, err := parseURL(address)
	if err != nil {
		return nil, "", err
	}
	if onHub, ok := hubPage(u, opts.endpoint()); ok {
		return openHub(ctx, onHub, opts)
	}
	w := &webStore{origin: origin{url: u, header: headerFor(u, opts.Header)}, named: "."}
	if _, last := path.Split(u.Path); last != "" {
		w.named = last
	}
	if !fs.ValidPath(w.named) {
		return nil, "", fmt.Errorf("the URL ends in %q, which is no name: %w", w.named, fs.ErrInvalid)
	}
	if w.client, err = opts.newClient("Check the URL's host and port, and HTTPS_PROXY if this machine needs a proxy"); err != nil {
		return nil, "", err
	}
	return &FS{files: store.NewFS(ctx, w)}, w.named, nil
}

// parseURL does not quote what it refuses, which may be signed.
func parseURL(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("it is not a URL of the form http[s]://host[:port]/path: %w", fs.ErrInvalid)
	}
	return u, nil
}

// headerFor returns a copy of given, with the user and password that it takes out of u.
func headerFor(u *url.URL, given http.Header) http.Header {
	header := http.Header{}
	if u.User != nil {
		password, _ := u.User.Password()
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)))
		u.User = nil
	}
	for name, values := range given {
		header[http.CanonicalHeaderKey(name)] = slices.Clone(values)
	}
	return header
}

func escapePath(name string) string {
	parts := strings.Split(name, "/")
	for i := range parts {
		parts[i] = url.PathEscape(parts[i])
	}
	return strings.Join(parts, "/")
}

// urlOf leaves the address itself exactly as it was given, for the sake of a signature.
func (w *webStore) urlOf(name string) *url.URL {
	if name == w.named {
		return w.url
	}
	return w.url.ResolveReference(&url.URL{Path: "./" + name, RawQuery: w.url.RawQuery})
}

func (w *webStore) Find(ctx context.Context, name string) (*store.Node, error) {
	u := w.urlOf(name)
	where := redact.Address(u.String())
	var stated atomic.Pointer[digest.Digest]
	stated.Store(&digest.Digest{})
	unstated := stated.Load()
	onHub := func(said http.Header) error {
		d := hubDigest(said.Get(linkedHashHeader))
		commit := said.Get(commitHeader)
		if w.commit.CompareAndSwap(nil, &commit); commit != *w.commit.Load() && (!d.Stated() || d != *stated.Load()) {
			return store.Changed("the Hub's branch has moved to another commit; an hf:// address keeps to one")
		}
		if d.Stated() {
			stated.CompareAndSwap(unstated, &d)
		}
		return nil
	}
	follow := func(ctx context.Context) (*http.Response, error) {
		resp, err := w.get(ctx, u, http.Header{"Range": {"bytes=0-0"}}, onHub)
		if err != nil {
			return nil, explainWeb(err)
		}
		return resp, resp.Body.Close()
	}
	l := newLink(&w.origin, u, func(ctx context.Context) (*url.URL, error) {
		resp, err := follow(ctx)
		if err != nil {
			return nil, err
		}
		return resp.Request.URL, nil
	})
	l.onHub = onHub
	object, err := w.client.Pin(ctx, where, l.get)
	if d := *stated.Load(); err == nil && d.Stated() {
		object.SetImmutable()
		err = object.SetDigest(d)
	}
	switch {
	case err == nil && l.current.Load().url.Path == u.Path+"/": // as servers redirect for a folder
		return store.Folder(name), nil
	case err == nil:
		node := store.NodeOf(name, object)
		if led := l.current.Load().url; led != u && !object.Digest().Stated() && object.Size() > 0 {
			// An address such as /latest/ may lead to another version by now. Mirrors differ in their ETags, but not in their paths.
			node.OnConfirm = func(ctx context.Context) error {
				return w.client.Retry(ctx, where, 0, func(ctx context.Context) error {
					resp, err := follow(ctx)
					if err == nil && resp.Request.URL.Path != led.Path && !object.Is(resp.Header) {
						return fmt.Errorf("%s: %w", where, store.Changed("it now redirects to another file"))
					}
					return err
				})
			}
		}
		return node, nil
	case name == w.named && u.RawQuery == "" && !store.NamesFile(name) && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)):
		return store.Folder(name), nil
	}
	return nil, fmt.Errorf("%s: %w", where, err)
}

func (w *webStore) Address(name string) string { return redact.Address(w.urlOf(name).String()) }

func (*webStore) List(context.Context, string) ([]store.Info, error) {
	return nil, store.Explained("the server has no file of this name, and HTTP has no listings", errors.ErrUnsupported, fs.ErrNotExist)
}

func (w *webStore) Close() error {
	w.client.Close()
	return nil
}
