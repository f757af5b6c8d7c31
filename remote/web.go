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

	"github.com/penstock-go/penstock/internal/base/redact"
	"github.com/penstock-go/penstock/remote/internal/store"
)

// A webStore is a folder on a server that has only GET.
type webStore struct {
	origin
	named string // the address's last element, or "."
}

func openWeb(ctx context.Context, address string, opts *Options) (*FS, string, error) {
	u, err := parseURL(address)
	if err != nil {
		return nil, "", err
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
	l := newLink(&w.origin, u, func(ctx context.Context) (*url.URL, error) {
		resp, err := w.get(ctx, u, http.Header{"Range": {"bytes=0-0"}})
		if err != nil {
			return nil, explainWeb(err)
		}
		return resp.Request.URL, resp.Body.Close()
	})
	object, err := w.client.Pin(ctx, where, l.get)
	switch {
	case err == nil && l.current.Load().url.Path == u.Path+"/": // as servers redirect for a folder
		return store.Folder(name), nil
	case err == nil:
		return store.NodeOf(name, object), nil
	case name == w.named && u.RawQuery == "" && !store.NamesFile(name) && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)):
		return store.Folder(name), nil
	}
	return nil, fmt.Errorf("%s: %w", where, err)
}

func (*webStore) List(context.Context, string) ([]store.Info, error) {
	return nil, store.Explained("the server has no file of this name, and HTTP has no listings", errors.ErrUnsupported, fs.ErrNotExist)
}

func (w *webStore) Close() error {
	w.client.Close()
	return nil
}
