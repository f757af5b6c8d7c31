package s3

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

const maxRedirects = 10

// aroundSigning adds two steps to one operation of the SDK, before and after it signs the request.
//
//   - Accept-Encoding is left out of the signature, because Google Cloud Storage and many proxies rewrite it.
//   - A read that is redirected is signed again for its new address, which the SDK's own client would not do. Only the
//     store's own hosts get a signature.
func aroundSigning(stack *middleware.Stack) error {
	if _, signs := stack.Finalize.Get("Signing"); !signs {
		return nil
	}
	unsigned := false
	before := middleware.FinalizeMiddlewareFunc("FollowRedirects", func(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (
		out middleware.FinalizeOutput, meta middleware.Metadata, err error,
	) {
		req := in.Request.(*smithyhttp.Request)
		req.Header.Del("Accept-Encoding")
		home := req.URL
		for range maxRedirects + 1 {
			in.Request = req.Clone()
			out, meta, err = next.HandleFinalize(ctx, in)
			to := redirectOf(req, err)
			if to == nil {
				return out, meta, err
			}
			if req.URL.Scheme == "https" && to.Scheme != "https" {
				return out, meta, fmt.Errorf("%s redirects from https to http://%s, where anyone on the way could change the bytes", req.URL.Host, to.Host)
			}
			req = req.Clone()
			req.URL, req.Host = to, ""
			unsigned = !sameStore(home, to) || to.Query().Has("X-Amz-Signature")
		}
		return out, meta, fmt.Errorf("the store redirects more than %d times", maxRedirects)
	})
	after := middleware.FinalizeMiddlewareFunc("UnsignedHeaders", func(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (
		middleware.FinalizeOutput, middleware.Metadata, error,
	) {
		header := in.Request.(*smithyhttp.Request).Header
		header.Set("Accept-Encoding", "identity")
		for name := range header {
			if unsigned && (name == "Authorization" || strings.HasPrefix(name, "X-Amz-")) {
				delete(header, name)
			}
		}
		return next.HandleFinalize(ctx, in)
	})
	return errors.Join(stack.Finalize.Insert(before, "Signing", middleware.Before), stack.Finalize.Insert(after, "Signing", middleware.After))
}

// redirectOf returns where the failure of a read leads, or nil. A 301 names a region, and is left to bucket.call.
func redirectOf(req *smithyhttp.Request, err error) *url.URL {
	answer, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok || answer.Response == nil || answer.Response.Response == nil || req.Method != http.MethodGet && req.Method != http.MethodHead {
		return nil
	}
	status, location := answer.HTTPStatusCode(), answer.Response.Header.Get("Location")
	if location == "" || status != http.StatusTemporaryRedirect && status != http.StatusPermanentRedirect {
		return nil
	}
	to, err := req.URL.Parse(location)
	if err != nil || to.Scheme != "http" && to.Scheme != "https" {
		return nil
	}
	return to
}

// sameStore reports whether to is on home's host or below it, or both are AWS's.
func sameStore(home, to *url.URL) bool {
	within := func(u *url.URL, domain string) bool {
		return strings.HasSuffix("."+strings.ToLower(u.Hostname()), "."+strings.ToLower(domain))
	}
	return within(to, home.Hostname()) || within(to, "amazonaws.com") && within(home, "amazonaws.com")
}
