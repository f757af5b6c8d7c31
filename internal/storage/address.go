package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
)

// A Remote is the file system behind a URL.
type Remote interface {
	fs.FS
	Close() error
}

// An Opener returns the file system that holds what a URL names, and its name there.
type Opener func(ctx context.Context, url string) (fsys Remote, name string, err error)

// openers is written only while packages are initialised.
var openers = map[string]Opener{}

// Register makes [Resolve] take a scheme. A package calls it from init.
func Register(scheme string, open Opener) { openers[scheme] = open }

// providers names the package that registers each scheme, for a program that lacks it.
var providers = map[string]string{"http": "remote", "https": "remote", "hf": "remote", "s3": "remote/s3"}

// A scheme of one letter is a drive on Windows.
var schemePattern = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]+)://`)

// SchemeOf returns the scheme of a URL in lower case, or "" for a path.
func SchemeOf(address string) string {
	if found := schemePattern.FindStringSubmatch(address); found != nil {
		return strings.ToLower(found[1])
	}
	return ""
}

// Resolve returns the file system that holds what an address names, and its name there. For a path that is nil, and the
// path. The error for a scheme that this program lacks matches [errors.ErrUnsupported].
func Resolve(ctx context.Context, address string) (fsys Remote, name string, err error) {
	switch scheme := SchemeOf(address); {
	case scheme == "":
		return nil, address, nil
	case openers[scheme] != nil:
		return openers[scheme](ctx, address)
	case providers[scheme] != "":
		return nil, "", fmt.Errorf("this program does not link %s:// addresses. Add: import _ \"github.com/penstock-go/penstock/%s\": %w",
			scheme, providers[scheme], errors.ErrUnsupported)
	default:
		return nil, "", fmt.Errorf("an address is a path, or begins with http://, https://, s3:// or hf://, not %s://: %w", scheme, errors.ErrUnsupported)
	}
}
