package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"unicode"
)

// ErrChanged is remote.ErrChanged.
var ErrChanged = errors.New("the object was replaced while it was being read")

// Changed returns an error that matches [ErrChanged], with the evidence.
func Changed(format string, args ...any) error {
	return fmt.Errorf("%w (%s). Open the address again", ErrChanged, fmt.Sprintf(format, args...))
}

// An Unreachable is a server that could not be connected to.
type Unreachable struct{ error }

func (u Unreachable) Unwrap() error { return u.error }

// A Refusal is an answer with a status that is no success.
type Refusal struct {
	Status int
	Header http.Header
	Code   string // the server's own name for the cause, if it has one
	Text   string // the server's words, scrubbed
}

func (r *Refusal) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("%d %s", r.Status, http.StatusText(r.Status)))
	for _, more := range []string{r.Code, strings.TrimSuffix(r.Text, ".")} {
		if more != "" {
			text += ": " + more
		}
	}
	return text
}

// Err returns r as the failure of a try.
func (r *Refusal) Err() error {
	switch r.Status {
	case http.StatusTooManyRequests:
		return transient{error: fmt.Errorf("the server limits the rate of requests (%w)", r), wait: askedWait(r.Header), forAll: true}
	case http.StatusRequestTimeout, http.StatusInternalServerError, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return transient{error: fmt.Errorf("the server is failing (%w)", r), wait: askedWait(r.Header)}
	}
	return r
}

// Means says what happened, in the server's words too, and what to do. The error matches kind, which may be nil.
func (r *Refusal) Means(kind error, what, remedy string) error {
	return meaning{r, kind, fmt.Sprintf("%s (%v). %s", what, r, remedy)}
}

type meaning struct {
	refusal *Refusal
	kind    error
	text    string
}

func (m meaning) Error() string        { return m.text }
func (m meaning) Is(target error) bool { return target == m.kind }
func (m meaning) Unwrap() error        { return m.refusal }

// Explained returns an error that has these words alone, and matches kinds.
func Explained(text string, kinds ...error) error { return reworded{errors.Join(kinds...), text} }

var (
	xmlCode    = regexp.MustCompile(`<Code>([^<]*)</Code>`)
	xmlMessage = regexp.MustCompile(`(?i)<(?:Message|title)>([^<]*)<`)
)

// Refused reads and closes an answer that is no success. Of a page it keeps only the message, as S3's can quote the
// whole signed request.
func Refused(resp *http.Response) *Refusal {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 8<<10)) // the status says enough if this fails
	_ = resp.Body.Close()
	code, text := resp.Header.Get("X-Error-Code"), resp.Header.Get("X-Error-Message")
	if m := xmlCode.FindSubmatch(body); m != nil && code == "" {
		code = string(m[1])
	}
	switch m := xmlMessage.FindSubmatch(body); {
	case text != "":
	case m != nil:
		text = string(m[1])
	case !strings.HasPrefix(strings.TrimSpace(string(body)), "<"):
		text = string(body)
	}
	return &Refusal{resp.StatusCode, resp.Header, Scrub(code, resp.Request), Scrub(text, resp.Request)}
}

// A reworded error has a message of its own, such as one without secrets, and still matches its cause.
type reworded struct {
	error
	text string
}

func (s reworded) Error() string { return s.text }
func (s reworded) Unwrap() error { return s.error }

var anyQuery = regexp.MustCompile(`\?[^\s"']*=[^\s"']*`)

// Scrub makes a server's words fit for a message: short, printable, and without anything that could be a secret of req.
// The headers that we set ourselves are none, and all others are taken for one.
func Scrub(text string, req *http.Request) string {
	const shortestSecret, longestText = 6, 300
	text = anyQuery.ReplaceAllString(text, "?...")
	var secrets []string
	if req != nil {
		secrets = secretsOf(req)
	}
	for _, secret := range secrets {
		if len(secret) >= shortestSecret {
			text = strings.ReplaceAll(text, secret, "...")
		}
	}
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
	if len(text) > longestText {
		text = strings.ToValidUTF8(text[:longestText], "") + "..."
	}
	return text
}

func secretsOf(req *http.Request) (secrets []string) {
	for field := range strings.SplitSeq(req.URL.RawQuery, "&") {
		value := field[strings.Index(field, "=")+1:]
		plain, _ := url.QueryUnescape(value)
		secrets = append(secrets, value, plain)
	}
	for name, values := range req.Header {
		switch name {
		case "Accept-Encoding", "If-Match", "If-Unmodified-Since", "Range", "User-Agent":
			continue
		}
		for _, value := range values {
			secrets = append(secrets, value[strings.LastIndexAny(value, " =")+1:], value)
		}
	}
	return secrets
}

// errNoRanges is of a server that sends the whole object.
var errNoRanges = Explained("the server does not serve ranges: it answered a request for a part with all of the object. "+
	"Download it first, or use a server that does", errors.ErrUnsupported)

var errClosed = fmt.Errorf("the file system is closed: %w", fs.ErrClosed)
