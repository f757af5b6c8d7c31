package remote

import (
	"cmp"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/remote/internal/store"
)

// A repository is a revision of one on the Hub.
type repository struct {
	kind     string // models, datasets or spaces
	id       string // owner/name, or an old one's name alone
	revision string
	implied  bool   // the address names no revision
	variant  string // what follows a colon, as in owner/name:Q4_K_M
}

var (
	namePattern   = regexp.MustCompile(`^\w([\w.-]{0,94}\w)?$`)
	commitPattern = regexp.MustCompile(`^[0-9a-f]{40}$`)
	// The revisions that may be written with their slashes.
	refPattern = regexp.MustCompile(`^refs/(pr/\d+|convert/\w+)(/|$)`)
)

// parseHubAddress takes what follows "hf://".
func parseHubAddress(rest string) (r repository, name string, err error) {
	r = repository{kind: "models", revision: "main", implied: true}
	if host, after, _ := strings.Cut(rest, "/"); isHubHost(host) {
		rest = after
	}
	for _, kind := range []string{"models", "datasets", "spaces"} {
		if after, ok := strings.CutPrefix(rest, kind+"/"); ok {
			r.kind, rest = kind, after
			break
		}
	}
	r.id, rest = cutID(rest)
	if revision, ok := strings.CutPrefix(rest, "@"); ok {
		r.revision, rest = cutRevision(revision)
		r.implied = false
	}
	for _, part := range []*string{&r.id, &r.revision} { // neither can have a colon of its own
		if before, variant, found := strings.Cut(*part, ":"); found && namePattern.MatchString(variant) {
			*part, r.variant = before, variant
		}
	}
	if r.variant == "latest" { // Ollama's word for none
		r.variant = ""
	}
	name = cmp.Or(strings.Trim(rest, "/"), ".")
	for part := range strings.SplitSeq(r.id, "/") {
		// Two dashes would be the cache folder of another repository.
		if !namePattern.MatchString(part) || strings.Contains(part, "--") || strings.Contains(part, "..") {
			return r, "", fmt.Errorf("it names no repository. The form is hf://owner/name[:variant][@revision][/path]: %w", fs.ErrInvalid)
		}
	}
	switch {
	case r.revision == "." || !isLocalName(r.revision):
		return r, "", fmt.Errorf("%q is not a branch, a tag or a commit: %w", r.revision, fs.ErrInvalid)
	case !isLocalName(name):
		return r, "", fmt.Errorf("%q is not a path within the repository: %w", name, fs.ErrInvalid)
	}
	return r, name, nil
}

func isHubHost(host string) bool {
	return slices.Contains([]string{"huggingface.co", "www.huggingface.co", "hf.co"}, strings.ToLower(host))
}

var pagePattern = regexp.MustCompile(`^/((?:datasets/|spaces/)?[^/]+/[^/]+)(?:/(?:blob|tree)/([^/]+)(/.*)?|/?)$`)

// hubPage returns what follows "hf://" in the address of the repository, folder or file that a page of the Hub shows.
func hubPage(u *url.URL, endpoint string) (address string, ok bool) {
	escaped := u.EscapedPath()
	if !isHubHost(u.Host) {
		hub, err := parseURL(endpoint)
		if err != nil || !(&origin{url: hub}).has(u) {
			return "", false
		}
		if escaped, ok = strings.CutPrefix(escaped, hub.EscapedPath()); !ok {
			return "", false
		}
	}
	m := pagePattern.FindStringSubmatch(escaped)
	if m == nil || m[2] == "" && store.NamesFile(m[1]) && !isHubHost(u.Host) {
		return "", false
	}
	if m[2] == "" {
		return m[1], true
	}
	name, err := url.PathUnescape(m[3])
	return m[1] + "@" + m[2] + name, err == nil
}

func cutID(s string) (id, rest string) {
	slashes := 0
	end := strings.IndexFunc(s, func(c rune) bool {
		if c == '/' {
			slashes++
		}
		return c == '@' || slashes == 2
	})
	if end < 0 {
		return strings.TrimSuffix(s, "/"), ""
	}
	return s[:end], s[end:]
}

func cutRevision(s string) (revision, rest string) {
	if ref := refPattern.FindString(s); ref != "" {
		return strings.TrimSuffix(ref, "/"), s[len(ref):]
	}
	revision, rest, _ = strings.Cut(s, "/")
	if plain, err := url.PathUnescape(revision); err == nil {
		revision = plain
	}
	return revision, rest
}

// isLocalName reports whether name stays within the folder that it is joined to, on any system.
func isLocalName(name string) bool {
	return fs.ValidPath(name) && filepath.IsLocal(name) && !strings.ContainsAny(name, "\\\x00")
}

// page returns the path of the repository on the Hub's site.
func (r repository) page() string {
	if r.kind == "models" {
		return r.id
	}
	return r.kind + "/" + r.id
}

func (r repository) cacheFolder() string { return r.kind + "--" + strings.ReplaceAll(r.id, "/", "--") }
