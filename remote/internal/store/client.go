// Package store is what the file systems of packages remote and s3 share: connections, retries, objects that are
// pinned and checked, and the fs.FS above them.
package store

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

const defaultTimeout = 30 * time.Second

// Config is what a Client takes of the public options, which document it.
type Config struct {
	Transport http.RoundTripper
	TLS       *tls.Config
	Timeout   time.Duration
	Logger    *slog.Logger
	// Remedies for a server that cannot be reached, and for one whose certificate is not trusted.
	Unreachable, Untrusted string
}

// A Client makes the requests of one file system.
type Client struct {
	cfg         Config
	own         *http.Transport // nil if the caller gave one
	pace        pace
	answered    atomic.Bool               // a server has
	pause       atomic.Pointer[time.Time] // no request goes out before this
	warnedUntil atomic.Pointer[time.Time]
}

// NewClient fails only for a bad setting.
func NewClient(cfg Config) (*Client, error) {
	switch {
	case cfg.Timeout < 0:
		return nil, fmt.Errorf("the Timeout is %v: %w", cfg.Timeout, fs.ErrInvalid)
	case cfg.Transport != nil && cfg.TLS != nil:
		return nil, fmt.Errorf("TLS is for the default Transport, and another is given: %w", fs.ErrInvalid)
	}
	cfg.Timeout = cmp.Or(cfg.Timeout, defaultTimeout)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	c := &Client{cfg: cfg}
	if cfg.Transport == nil {
		c.own = newTransport(cfg.TLS)
		c.cfg.Transport = c.own
	}
	return c, nil
}

func newTransport(base *tls.Config) *http.Transport {
	const connectTimeout, connections = 10 * time.Second, 512
	secure := cmp.Or(base, &tls.Config{}).Clone()
	// HTTP/2 would put every range on one connection, and it is connections that a store limits.
	secure.NextProtos = []string{"http/1.1"}
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	return &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:        secure,
		TLSHandshakeTimeout:    connectTimeout,
		Protocols:              protocols,
		DisableCompression:     true,
		MaxIdleConnsPerHost:    connections,
		IdleConnTimeout:        90 * time.Second,
		MaxResponseHeaderBytes: 1 << 20,
	}
}

// Logger is never nil.
func (c *Client) Logger() *slog.Logger { return c.cfg.Logger }

// Close closes the connections that are idle.
func (c *Client) Close() {
	if c.own != nil {
		c.own.CloseIdleConnections()
	}
}

// Do sends one request, and follows no redirect. It gives up on an answer or a body that stalls. Neither its errors
// nor those of the body hold the URL.
func (c *Client) Do(req *http.Request) (*http.Response, error) {
	resp, err := c.hedge(req)
	if err != nil {
		return nil, c.explain(req, err)
	}
	c.answered.Store(true)
	return resp, nil
}

// explain names the cause of a request that got no answer, and marks it if another try may do better.
func (c *Client) explain(req *http.Request, err error) error {
	var untrusted *tls.CertificateVerificationError
	var notTLS tls.RecordHeaderError
	var lookup *net.DNSError
	var op *net.OpError
	host := req.URL.Host
	err = reworded{err, Scrub(err.Error(), req)}
	switch {
	case errors.As(err, &untrusted):
		return fmt.Errorf("the certificate of %s is not trusted (%w). %s", host, err, c.cfg.Untrusted)
	case errors.As(err, &notTLS):
		return fmt.Errorf("%s does not speak TLS (%w). Use http:// if it is meant not to", host, err)
	case errors.As(err, &lookup) && lookup.IsNotFound:
		return Unreachable{fmt.Errorf("there is no host %s (%w). %s", host, err, c.cfg.Unreachable)}
	case errors.As(err, &op) && (op.Op == "dial" || op.Op == "proxyconnect"):
		return transient{error: Unreachable{fmt.Errorf("cannot connect to %s (%w). %s", host, err, c.cfg.Unreachable)}}
	}
	return transient{error: err}
}
