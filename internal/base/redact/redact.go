// Package redact takes the secrets out of what is shown.
package redact

import (
	"net/url"
	"strings"
)

// Address returns one without its query, user and password. One that is malformed has secrets too, such as a password
// with a slash.
func Address(address string) string {
	scheme, rest, ok := strings.Cut(address, "://")
	if ok && !strings.EqualFold(scheme, "hf") {
		authority := rest[:strings.IndexAny(rest+"/", "/?#")]
		if _, err := url.Parse("http://" + authority); err != nil {
			authority = rest
		}
		if at := strings.LastIndex(authority, "@"); at >= 0 {
			address = scheme + "://" + rest[at+1:]
		}
	}
	if i := strings.IndexAny(address, "?#"); i >= 0 {
		address = address[:i]
	}
	return address
}
