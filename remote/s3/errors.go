package s3

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"regexp"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/penstock-go/penstock/remote/internal/store"
)

// refusalOf returns an error of the SDK as a *store.Refusal if the server has answered, and else as its cause.
func refusalOf(err error) error {
	if unsent, ok := errors.AsType[*smithyhttp.RequestSendError](err); ok {
		return unsent.Err
	}
	// An answer that broke off has lost its code, and is asked for again.
	answer, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok || store.IsTransient(err) || answer.Response == nil || answer.Response.Response == nil || answer.HTTPStatusCode() < http.StatusMultipleChoices {
		return err
	}
	resp := answer.Response.Response
	r := &store.Refusal{Status: resp.StatusCode, Header: resp.Header}
	if said, ok := errors.AsType[smithy.APIError](err); ok {
		// The secrets are in the headers. The query has words that a message needs, such as GetObject.
		signed := &http.Request{URL: &url.URL{}, Header: resp.Request.Header}
		r.Code, r.Text = store.Scrub(said.ErrorCode(), signed), store.Scrub(said.ErrorMessage(), signed)
	}
	return r
}

var (
	regionPattern  = regexp.MustCompile(`^[a-z0-9-]{1,63}$`)
	expectedRegion = regexp.MustCompile(`expecting '([a-z0-9-]{1,63})'`)
)

// regionOf returns the bucket's region, if a refusal names it. It becomes part of a host name.
func regionOf(err error) string {
	r, ok := errors.AsType[*store.Refusal](err)
	if !ok || r.Status > http.StatusBadRequest {
		return ""
	}
	if m := expectedRegion.FindStringSubmatch(r.Text); m != nil {
		return m[1]
	}
	return regionPattern.FindString(r.Header.Get("X-Amz-Bucket-Region"))
}

// explain gives a refusal its meaning.
func explain(err error, region string) error {
	r, ok := errors.AsType[*store.Refusal](err)
	if !ok {
		return err
	}
	right := regionOf(r)
	if right != "" && right != region || r.Code == "PermanentRedirect" || r.Code == "AuthorizationHeaderMalformed" || r.Code == "InvalidRegion" {
		return r.Means(fs.ErrInvalid, fmt.Sprintf("the bucket is not in the region %s", region), "Set AWS_REGION to "+cmp.Or(right, "the bucket's"))
	}
	switch r.Code {
	case "NoSuchKey":
		return r.Means(fs.ErrNotExist, "the bucket has no such object or prefix", "Check the key")
	case "NoSuchBucket":
		return r.Means(fs.ErrNotExist, "there is no such bucket", "Check its name, and AWS_ENDPOINT_URL if it is not on AWS")
	case "InvalidAccessKeyId":
		return r.Means(fs.ErrPermission, "the store does not know the access key", "Check AWS_ACCESS_KEY_ID or AWS_PROFILE, and AWS_ENDPOINT_URL if the key is not for AWS")
	case "SignatureDoesNotMatch":
		return r.Means(fs.ErrPermission, "the secret key is wrong", "Check AWS_SECRET_ACCESS_KEY, and that no proxy changes the request")
	case "ExpiredToken", "InvalidToken", "InvalidTokenId", "TokenRefreshRequired":
		return r.Means(fs.ErrPermission, "the session token is wrong or has expired", "Renew AWS_SESSION_TOKEN, or use a profile or a role, which renew it themselves")
	case "RequestTimeTooSkewed":
		return r.Means(fs.ErrPermission, "this machine's clock is too far from the store's", "Set it right")
	case "InvalidObjectState":
		return r.Means(fs.ErrPermission, "the object is archived", "Restore it first")
	case "AccessDenied":
		return r.Means(fs.ErrPermission, "access is denied", "The credentials need s3:GetObject, and for a prefix s3:ListBucket, without which a missing object is denied too. "+
			"If the bucket charges the requester, agree with AWS_REQUEST_PAYER=requester")
	}
	if r.Header.Get("X-Amz-Request-Id") == "" && wrongServer[r.Status] {
		return r.Means(nil, "the endpoint does not answer as S3 does", "Check AWS_ENDPOINT_URL: it must be the store's API, and not its web console")
	}
	return r.Err()
}

// wrongServer has what a server of another kind answers to a request for an object.
var wrongServer = map[int]bool{
	http.StatusMovedPermanently: true, http.StatusFound: true, http.StatusBadRequest: true, http.StatusUnauthorized: true,
	http.StatusForbidden: true, http.StatusNotFound: true, http.StatusMethodNotAllowed: true,
}
