package remote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/penstock-go/penstock/internal/core/track"
	"github.com/penstock-go/penstock/remote/internal/store"
)

const maxRedirects = 10

// An origin is the server that an address names, and the headers that only it may see.
type origin struct {
	client *store.Client
	url    *url.URL
	header http.Header
	base   string // the path under which a mirror of the Hub lives, without a slash at its end
}

func (o *origin) Logger() *slog.Logger { return o.client.Logger() }

// has is stricter than package http, which trusts subdomains and other ports.
func (o *origin) has(u *url.URL) bool {
	port := func(u *url.URL) string {
		if u.Port() == "" {
			return map[string]string{"http": "80", "https": "443"}[u.Scheme]
		}
		return u.Port()
	}
	return u.Scheme == o.url.Scheme && strings.EqualFold(u.Hostname(), o.url.Hostname()) && port(u) == port(o.url)
}

func (o *origin) send(ctx context.Context, method string, u *url.URL, header http.Header) (*http.Response, error) {
	req := &http.Request{Method: method, URL: u, Header: http.Header{"User-Agent": {"penstock"}}}
	if o.has(u) {
		maps.Copy(req.Header, o.header)
	}
	maps.Copy(req.Header, header)
	return o.client.Do(req.WithContext(ctx))
}

// redirect returns where resp leads, or nil if it is no redirect. It closes one that is.
func (o *origin) redirect(resp *http.Response) (*url.URL, error) {
	if resp.StatusCode/100 != 3 || resp.Header.Get("Location") == "" {
		return nil, nil
	}
	_ = store.Refused(resp) // it is read only to keep the connection
	from := resp.Request.URL
	to, err := resp.Location()
	switch {
	case err != nil || to.Scheme != "http" && to.Scheme != "https":
		return nil, fmt.Errorf("%s redirects to something that is no HTTP address", from.Host)
	case from.Scheme == "https" && to.Scheme == "http":
		return nil, fmt.Errorf("%s redirects from https to http://%s, where anyone on the way could change the bytes", from.Host, to.Host)
	}
	if o.base != "" && o.has(to) && !strings.HasPrefix(to.Path, o.base+"/") && hubRoute.MatchString(to.Path) {
		// A proxy has passed on the Hub's redirect, which knows nothing of the proxy's path.
		to.Path, to.RawPath = o.base+to.Path, (&url.URL{Path: o.base}).EscapedPath()+to.EscapedPath()
	}
	return to, nil
}

var hubRoute = regexp.MustCompile(`^/api/(resolve-cache|models|datasets|spaces)/|/resolve/[0-9a-f]{40}/`)

var errRedirectLoop = fmt.Errorf("the server redirects more than %d times", maxRedirects)

// get follows redirects. Its answer is a success, and the Request of that has the last URL. onHub, if set, is
// given the headers of an answer of the Hub on the way.
func (o *origin) get(ctx context.Context, u *url.URL, header http.Header, onHub func(http.Header) error) (*http.Response, error) {
	for range maxRedirects + 1 {
		resp, err := o.send(ctx, http.MethodGet, u, header)
		if err != nil {
			return nil, err
		}
		if onHub != nil && resp.StatusCode < http.StatusBadRequest && resp.Header.Get(commitHeader) != "" {
			if err := onHub(resp.Header); err != nil {
				return nil, errors.Join(err, resp.Body.Close())
			}
		}
		next, err := o.redirect(resp)
		switch {
		case err != nil:
			return nil, err
		case next == nil && resp.StatusCode/100 == 2:
			return resp, nil
		case next == nil:
			return nil, store.Refused(resp).Err()
		case resp.Header.Get(commitHeader) != "" && header.Get("Range") != "":
			// This is the Hub, whose redirect is then good for that range alone.
			unbound, _, err := o.locate(ctx, u)
			if err != nil {
				return nil, err
			}
			if unbound != u {
				next = unbound
			}
		}
		u = next
	}
	return nil, errRedirectLoop
}

// locate follows the redirects of a URL of the Hub until they leave the Hub. It returns where the bytes are, and what the
// Hub says of them: the next server's headers are of no use. A mirror may first redirect to the same file on another Hub.
func (o *origin) locate(ctx context.Context, u *url.URL) (*url.URL, http.Header, error) {
	for range maxRedirects + 1 {
		resp, err := o.send(ctx, http.MethodHead, u, http.Header{"Accept-Encoding": {"identity"}})
		if err != nil {
			return nil, nil, err
		}
		next, err := o.redirect(resp)
		switch {
		case err != nil:
			return nil, nil, err
		case next == nil && resp.StatusCode != http.StatusOK:
			return nil, nil, store.Refused(resp).Err()
		case next == nil:
			return u, resp.Header, resp.Body.Close()
		case resp.Header.Get(linkedHashHeader) != "", !(&origin{url: u}).has(next) && (resp.Header.Get(commitHeader) != "" || !hubRoute.MatchString(next.Path)):
			return next, resp.Header, nil
		}
		u = next
	}
	return nil, nil, errRedirectLoop
}

// A link is the way to one object. It goes straight to where redirects have led, until that URL expires.
type link struct {
	origin *origin
	// renew returns a URL in place of one that has expired.
	renew    func(context.Context) (*url.URL, error)
	onHub    func(http.Header) error // may be nil
	renewing *semaphore.Weighted
	current  atomic.Pointer[target]
}

type target struct {
	url    *url.URL
	served atomic.Bool  // so a refusal may mean that it has expired
	asking sync.RWMutex // shared by the requests that await their answer
}

func newLink(o *origin, u *url.URL, renew func(context.Context) (*url.URL, error)) *link {
	l := &link{origin: o, renew: renew, renewing: semaphore.NewWeighted(1)}
	l.current.Store(&target{url: u})
	return l
}

// get is a store.Getter. A URL that is refused without ever having served has not expired, and ends the tries.
func (l *link) get(ctx context.Context, header http.Header) (*http.Response, error) {
	for {
		t := l.current.Load()
		resp, err := l.ask(ctx, t, header)
		refusal, refused := errors.AsType[*store.Refusal](err)
		if !refused || !mayHaveExpired(refusal) || !t.hasServed() {
			return resp, explainWeb(err)
		}
		if err := l.replace(ctx, t); err != nil {
			return nil, err
		}
	}
}

func (l *link) ask(ctx context.Context, t *target, header http.Header) (*http.Response, error) {
	t.asking.RLock()
	defer t.asking.RUnlock()
	resp, err := l.origin.get(ctx, t.url, header, l.onHub)
	if err != nil {
		return nil, err
	}
	t.served.Store(true)
	if last := resp.Request.URL; last != t.url {
		further := &target{url: last}
		further.served.Store(true)
		l.current.CompareAndSwap(t, further)
	}
	return resp, nil
}

func (t *target) hasServed() bool {
	if t.served.Load() {
		return true
	}
	t.asking.Lock() // an earlier request may be about to succeed
	defer t.asking.Unlock()
	return t.served.Load()
}

// mayHaveExpired has 400 for S3's ExpiredToken, and for Google's.
func mayHaveExpired(r *store.Refusal) bool {
	switch r.Status {
	case http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden, http.StatusGone:
		return true
	}
	return false
}

// replace renews the link once for all who have found that expired has.
func (l *link) replace(ctx context.Context, expired *target) error {
	if l.renewing.Acquire(ctx, 1) != nil {
		return track.Cancelled(ctx)
	}
	defer l.renewing.Release(1)
	if l.current.Load() != expired {
		return nil
	}
	u, err := l.renew(ctx)
	if err == nil {
		l.current.Store(&target{url: u})
	}
	return err
}

// explainWeb gives a refusal by any server its meaning.
func explainWeb(err error) error {
	r, ok := err.(*store.Refusal) //nolint:errorlint // one that is wrapped has its meaning
	if !ok {
		return err
	}
	switch {
	case mayHaveExpired(r) && strings.Contains(strings.ToLower(r.Code+r.Text), "expire"):
		return r.Means(fs.ErrPermission, "the URL has expired", "Sign it again, for longer")
	case r.Status == http.StatusUnauthorized:
		return r.Means(fs.ErrPermission, "the server wants credentials that it accepts", "Give them in the URL, or in a header")
	case r.Status == http.StatusForbidden:
		return r.Means(fs.ErrPermission, "the server refuses access", "If the URL is signed, it is good for one object, and only as it was given")
	case r.Status == http.StatusNotFound || r.Status == http.StatusGone:
		return r.Means(fs.ErrNotExist, "the server has no such file", "Check the address")
	}
	return r
}
